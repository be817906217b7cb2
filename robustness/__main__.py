from robustness.cli.app import main

main()
