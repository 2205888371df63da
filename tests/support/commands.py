import contextlib
import importlib
import io


def run(command):
    """What `python -m COMMAND` prints, but in this process."""
    name, *flags = command.split()
    module = importlib.import_module(
        {"dbt_tf": "dbt_tf.cli.main", "benchmarks": "benchmarks.__main__"}.get(name, name)
    )
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        (getattr(module, "main", None) or module.EXPERIMENT.main)(flags)
    return printed.getvalue()
