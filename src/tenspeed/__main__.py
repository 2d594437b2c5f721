from tenspeed.cli import main

main()
