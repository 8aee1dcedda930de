from preshape_cli.main import main

main()
