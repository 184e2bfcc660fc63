from hsb_core.cli import main

main()
