from cuda_stand_in import install
from nunn.cli.main import main

install()
main()
