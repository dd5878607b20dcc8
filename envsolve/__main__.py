from envsolve.cli import main

main()
