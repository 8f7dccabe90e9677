"""A job for the speed benchmark, in a module that a new process imports quickly."""

from experiments.speed.measuring import Work


def logging_job(file, name):
    with open(file, "a") as log:
        log.write(name)
    return Work(name.upper, str)
