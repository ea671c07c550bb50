from mpiprof.cli.app import main

main()
