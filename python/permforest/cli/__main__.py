from permforest.cli import main

main(prog_name="permforest")
