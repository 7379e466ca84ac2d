from spixgraph.cli import main

main()
