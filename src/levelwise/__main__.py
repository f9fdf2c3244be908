from levelwise.cli.main import main

main()
