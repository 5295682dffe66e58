import ast
import subprocess
import sys
from pathlib import Path

import pytest
from artifacts import actions_of
from qiime2.sdk import usage

import q2_mvae
from q2_mvae.core.methods import METHODS
from q2_mvae.core.settings import Settings

ACTIONS = actions_of("mvae")
every_action = pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)


def members(expression):
    """The plain types inside unions and lists."""
    for member in expression:
        yield from members(member.fields[0]) if member.name == "List" else [member]


@every_action
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_usage_examples_run(action):
    (example,) = action.examples.values()
    example(usage.ExecutionUsage())


@every_action
def test_an_example_calls_its_own_action_alone(action):
    """Galaxy merges the calls of an example into one test."""
    (example,) = action.examples.values()
    example(use := usage.DiagnosticUsage())
    assert sum(record.source == "action" for record in use.render()) == 1


@every_action
def test_no_output_has_the_name_of_an_input(action):
    """Galaxy would overwrite the input with it."""
    signature = action.signature
    assert set(signature.outputs).isdisjoint(signature.inputs | signature.parameters)


@every_action
def test_everything_has_help_and_every_number_a_range(action):
    signature = action.signature
    for name, spec in (signature.inputs | signature.parameters | signature.outputs).items():
        assert spec.has_description() or name == "visualization"
    for spec in signature.parameters.values():
        assert all(
            kind.predicate for kind in members(spec.qiime_type) if kind.name in ("Int", "Float")
        )


@every_action
def test_signatures_stay_within_galaxys_limits(action):
    for spec in action.signature.parameters.values():
        choices = list(spec.qiime_type)
        assert len(choices) == 1 or all(choice.name != "List" for choice in choices)
        for kind in members(spec.qiime_type):
            assert kind.name in (
                "Int",
                "Float",
                "Str",
                "Bool",
                "Metadata",
            )  # Threads would be hidden
            assert kind.name != "Int" or kind.predicate.to_ast()["inclusive"][0]
    for name, spec in action.signature.outputs.items():  # Galaxy matches the exact type
        assert ("%" in str(spec.qiime_type)) == (name == "biplot")


@every_action
def test_defaults_are_the_cores(action):
    shared = set(vars(Settings())) - {"n_components", "covariates"}
    for name in shared & set(action.signature.parameters):
        assert action.signature.parameters[name].default == getattr(Settings, name)


def imported_by(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return subprocess.run(
        [sys.executable, "-c", script], check=True, text=True, stdout=-1
    ).stdout.split()


def test_loading_the_plugin_does_not_import_torch():
    modules = imported_by("from qiime2.sdk import PluginManager; PluginManager()")
    assert "q2_mvae.plugin_setup" in modules and "q2_mvae.core.engine.compute" not in modules
    assert "torch" not in modules or "torch" in imported_by("import skbio")  # as 0.7.4 does


def test_the_core_needs_only_torch_numpy_and_scipy():
    modules = imported_by(
        "import q2_mvae.core.check, q2_mvae.core.storage, q2_mvae.core.analysis.evaluation"
    )
    assert {"qiime2", "rachis", "pandas", "biom", "skbio", "sklearn", "h5py"}.isdisjoint(modules)


def test_only_the_methods_package_knows_a_methods_name():
    source = Path(q2_mvae.__file__).parent
    for path in set(source.rglob("*.py")) - set(source.glob("core/methods/**/*.py")):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        assert {node.value for node in nodes if isinstance(node, ast.Constant)}.isdisjoint(METHODS)


@pytest.mark.parametrize(
    ("action", "estimator"), [("fit_vae", "MultinomialVAE"), ("fit_coda_pca", "CoDAPCA")]
)
def test_an_estimator_has_its_actions_parameters_and_defaults(action, estimator):
    parameters = ACTIONS[action].signature.parameters
    defaults = {name: spec.default for name, spec in parameters.items() if name != "metadata"}
    assert getattr(q2_mvae, estimator)().get_params() == defaults
