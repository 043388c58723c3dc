from zipoverlay.cli import main

main()
