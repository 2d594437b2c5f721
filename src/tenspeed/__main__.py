import gc


def run() -> None:
    # Importing polars makes many objects and no garbage; collecting less often saves a tenth.
    gc.set_threshold(200_000)
    from tenspeed.cli import main

    try:
        main(prog_name="tenspeed")
    finally:
        gc.freeze()  # nor is there any point in collecting at exit


if __name__ == "__main__":
    run()
