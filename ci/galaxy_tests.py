"""Start Galaxy, and run each tool's generated tests: python galaxy_tests.py FOLDER [ACTION...]

test-galaxy.sh fills FOLDER, and runs this with the server's Python.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import galaxy
import requests
import yaml
from galaxy.tool_util.verify.interactor import GalaxyInteractorApi, verify_tool

PATIENCE = 600  # seconds, for the server to start or a job to end


def configure(work, tools, key):
    """Each run gets an empty server, so that no earlier job or tool can pass for a new one."""
    state = work / "state"
    shutil.rmtree(state, ignore_errors=True)
    state.mkdir()
    upload = Path(galaxy.__path__[0], "tools/bundled/data_source/upload.xml")
    toolbox = ElementTree.Element("toolbox")
    for path in [upload, *tools]:
        ElementTree.SubElement(toolbox, "tool", file=str(path))
    ElementTree.ElementTree(toolbox).write(state / "tools.xml")
    environments = {
        "galaxy": {"runner": "local"},
        "qiime": {"runner": "local", "env": [{"file": str(work / "activate.sh")}]},
    }
    settings = {
        "data_dir": str(state),
        "managed_config_dir": str(state),
        "tool_config_file": str(state / "tools.xml"),
        "bootstrap_admin_api_key": key,
        "job_config": {
            "runners": {"local": {"load": "galaxy.jobs.runners.local:LocalJobRunner"}},
            "execution": {"default": "galaxy", "environments": environments},
            "tools": [{"id": path.stem, "environment": "qiime"} for path in tools],
        },
        # Jobs run in our environment, so Galaxy must not fetch one of its own.
        "conda_auto_init": False,
        "involucro_auto_init": False,
        "enable_mulled_containers": False,
        "dependency_resolvers": [],
        "enable_celery_tasks": False,
    }
    (state / "galaxy.yml").write_text(yaml.safe_dump({"galaxy": settings}))
    return state / "galaxy.yml"


@contextmanager
def serving(config):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", config.with_name("server.log")
    print(f"==> Starting Galaxy at {url}. Its log is {log}", flush=True)
    command = [sys.executable, "-m", "uvicorn", "--host", "127.0.0.1", "--port", str(port)]
    environment = {
        "GALAXY_CONFIG_FILE": str(config),
        "VIRTUAL_ENV": sys.prefix,
        "PATH": f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}",
    }
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--factory", "galaxy.webapps.galaxy.fast_factory:factory"],
            cwd=config.parent,
            env=os.environ | environment,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not answers(url):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"error: Galaxy did not start. See {log}")
            time.sleep(1)
        yield url
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


def answers(url):
    try:
        return requests.get(f"{url}/api/version", timeout=10).ok
    except requests.RequestException:
        return False


def unknown_parameters(path):
    """Galaxy would run a test that sets these, and ignore them."""
    tool = ElementTree.parse(path)
    tested, offered = (
        {param.get("name") for param in tool.iterfind(f"{part}//param")}
        for part in ("tests", "inputs")
    )
    return sorted(tested - offered)


def problem_with(path, client):
    """Why the tool fails, or None."""
    tool = path.stem
    if tool not in client.get_tests_summary():
        return "Galaxy did not load it, or it has no test."
    if unknown := unknown_parameters(path):
        return f"Its test sets {unknown}, which it lacks. Does its example call two actions?"
    try:
        for index in range(len(client.get_tool_tests(tool))):
            verify_tool(tool, client, test_index=index, quiet=True, maxseconds=PATIENCE)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def main(folder, *actions):
    work, key = Path(folder), secrets.token_hex(16)
    tools = {path.stem.split("__")[-1]: path for path in sorted(work.glob("tools/*/*.xml"))}
    chosen = [action.replace("-", "_") for action in actions] or list(tools)
    if not chosen or not set(chosen) <= set(tools):
        sys.exit(f"error: The tools are: {', '.join(tools) or 'none'}.")
    failed = []
    with serving(configure(work, tools.values(), key)) as url:
        client = GalaxyInteractorApi(galaxy_url=url, master_api_key=key)
        for action in chosen:
            start = time.monotonic()
            problem = problem_with(tools[action], client)
            verdict = f"FAILED\n{problem}" if problem else "passed"
            print(f"==> {action} ({time.monotonic() - start:.0f} s): {verdict}", flush=True)
            failed += [action] if problem else []
    if failed:
        sys.exit(f"error: {len(failed)} of {len(chosen)} tools failed: {', '.join(failed)}")
    print(f"==> {len(chosen)} of {len(tools)} tools were run, and passed")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the server is stopped too
    main(*sys.argv[1:])
