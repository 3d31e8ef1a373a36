"""A real model on loopback: Ollama answers Messages at its root, and both OpenAI dialects under /v1.

    python scripts/local_model_server.py [FOLDER [MODEL]]

The first use downloads about 3.5 GB into the folder.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CONTEXT_TOKENS = 8192
START_SECONDS = 60

# ChatML, with the wording on tools that SmolLM2 was trained on. Ollama finds calls by how the template writes them.
TEMPLATE = """<|im_start|>system
{{ .System }}
{{- if .Tools }}

You have access to the following tools:
<tools>[{{ range $i, $tool := .Tools }}{{ if $i }}, {{ end }}{{ json $tool }}{{ end }}]</tools>

To call a tool, the output MUST strictly adhere to the following format, and NO other text MUST be included.
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}}
]</tool_call>
If no tool is needed, answer in plain words.
{{- end }}<|im_end|>
{{ range .Messages }}
{{- if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
<tool_response>{{ .Content }}</tool_response><|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}
{{- if .ToolCalls }}<tool_call>
{{- range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}{{ end -}}
</tool_call>{{ end }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
"""

DOWNLOAD = """
import sys, huggingface_hub
wanted = ["model*.safetensors*", "config.json", "generation_config.json", "*token*.json", "merges.txt", "vocab.json"]
huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=wanted)
"""


@contextmanager
def serve(folder: Path, model: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct") -> Iterator[tuple[str, str]]:
    """Serve a ChatML model from Hugging Face, and yield the server's root URL and its name for the model."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    ollama, name, log = _ollama(folder), f"{model.rpartition('/')[2].lower()}-q4", folder / "server.log"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as home, log.open("w") as output:
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": home,
            "OLLAMA_HOST": url,
            "OLLAMA_MODELS": str(folder / "models"),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_FLASH_ATTENTION": "0",  # on a CPU it reads a long prompt far more slowly
            "OLLAMA_KEEP_ALIVE": "1h",
            "OLLAMA_CONTEXT_LENGTH": str(CONTEXT_TOKENS),
        }
        server = subprocess.Popen([ollama, "serve"], env=env, stdout=output, stderr=output)
        try:
            if f"{name}:latest" not in _models_once_up(url, server, log):
                weights = _download(folder, model, name)
                recipe = weights / "Modelfile"
                recipe.write_text(f'FROM .\nTEMPLATE """{TEMPLATE}"""\nPARAMETER stop <|im_end|>\n')
                subprocess.run([ollama, "create", name, "-f", recipe, "-q", "q4_K_M"], env=env, check=True)
                shutil.rmtree(weights)  # Ollama now has its own copy
            if threads := os.environ.get("LOCAL_MODEL_THREADS"):  # on a busy machine, threads mostly wait on each other
                recipe = Path(home) / "Modelfile"
                recipe.write_text(f"FROM {name}\nPARAMETER num_thread {int(threads)}\n")
                name = f"{name}-limited"
                subprocess.run([ollama, "create", name, "-f", recipe], env=env, check=True)
            yield url, name
        finally:
            server.terminate()  # not kill: it must stop the child that runs the model
            server.wait()


def _ollama(folder: Path) -> str:
    prefix = folder / "ollama"
    if found := shutil.which("ollama") or shutil.which(prefix / "bin" / "ollama"):
        return str(found)
    if not shutil.which("micromamba"):
        raise SystemExit("Neither ollama nor micromamba is on PATH: install one of them.")
    subprocess.run(["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "ollama=*=cpu*"], check=True)
    return str(prefix / "bin" / "ollama")


def _models_once_up(url: str, server: subprocess.Popen[bytes], log: Path) -> list[str]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{url}/api/tags", timeout=5) as response:
            return [entry["name"] for entry in json.load(response)["models"] or ()]
        time.sleep(0.2)
    raise SystemExit(f"Ollama did not start: see {log}.")


def _download(folder: Path, model: str, name: str) -> Path:
    """Fetch the weights with a client in a venv of its own, so that Crewline does not depend on it."""
    venv, weights = folder / "venv", folder / "downloads" / name
    python = venv / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "huggingface_hub"], check=True)
    subprocess.run(
        [python, "-c", DOWNLOAD, model, weights], env={**os.environ, "HF_HOME": str(folder / "hub")}, check=True
    )
    return weights


if __name__ == "__main__":
    where, *chosen = sys.argv[1:] or [".local-model"]
    with suppress(KeyboardInterrupt), serve(Path(where), *chosen) as (root, served):
        print(f"Serving {served} at {root}. Ctrl-C stops it.", flush=True)
        signal.pause()
