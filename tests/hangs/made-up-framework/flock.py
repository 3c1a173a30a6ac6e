"""A framework that does not exist. Its one collective never ends."""

import select


def gather():
    select.select([], [], [])
