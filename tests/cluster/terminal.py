"""A real terminal on the throwaway Slurm's login host, by way of tmux."""

import subprocess

from lab import until


class Terminal:
    def __init__(self, lab):
        self.tmux = ["tmux", "-f", "/dev/null", "-S", lab.folder / "tmux"]
        shell = lab.user_command("TERM=xterm PS1='prompt> ' exec bash --norc")
        self._run("new-session", "-d", "-x", "200", "-y", "500", *shell)
        self.expect("prompt>")

    def _run(self, *words):
        return subprocess.run(
            [*self.tmux, *words], check=True, capture_output=True, text=True
        ).stdout

    @property
    def screen(self):
        return self._run("capture-pane", "-p", "-J")

    def resize(self, columns, rows):
        self._run("resize-window", "-x", str(columns), "-y", str(rows))

    def press(self, key):
        self._run("send-keys", key)

    def type(self, line):
        self._run("send-keys", "-l", line)
        self.press("Enter")

    def expect(self, text):
        """Waits for a line that starts with the text, which what was typed does not."""
        try:
            until(lambda: f"\n{text}" in f"\n{self.screen}", repr(text), timeout=120)
        except AssertionError as error:
            raise AssertionError(f"{error}; the screen has:\n{self.screen.rstrip()}") from None

    def close(self):
        self._run("kill-server")
