import gc


def run() -> None:
    # Importing polars and reading a sweep make many objects, and no garbage to collect.
    gc.set_threshold(1_000_000)
    from tenspeed.cli import main

    try:
        main(prog_name="tenspeed")
    finally:
        gc.freeze()  # nor is there any point in collecting at exit


if __name__ == "__main__":
    run()
