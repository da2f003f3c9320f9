from ascend_lab.cli import main

main()
