"""x"""


def add_flags(p):
    pass


def main(a):
    pass
