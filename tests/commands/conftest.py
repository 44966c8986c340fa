import pytest

from seldjax.main import main


@pytest.fixture
def command(capsys):
    """Runs the command line in this process. Gives stdout, or on a refusal the message."""

    def run(*arguments, code=0):
        capsys.readouterr()
        result = main(list(map(str, arguments)))
        out, error = capsys.readouterr()
        assert result == code, error
        assert "Traceback" not in error
        return error if code else out

    return run
