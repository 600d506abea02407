from shunlu.cli.main import main

main()
