from whatifd.cli import main

main()
