import numpy as np
import pytest
from studies import study, table_of
from twins import dense_basis

from q2_mvae.core.data.newick import parse_newick
from q2_mvae.core.data.tree import balanced_tree, build_tree


def tree_of(newick, features):
    return build_tree(
        table_of(np.ones((2, len(features))), features=features), parse_newick(newick)
    )


def ladder(names):
    return "(" * (len(names) - 1) + names[0] + "".join(f",{name})" for name in names[1:]) + ";"


NAMES = list("abcdefg")
TREES = {
    "random": study().model.tree,
    "balanced": balanced_tree(13),
    "pair": balanced_tree(2),
    "ladder": tree_of(ladder(NAMES), NAMES)[0],
    "awkward": tree_of("((((c)),x,a,(y,z)),(f,b,e,d));", NAMES)[0],
}


@pytest.mark.parametrize("tree", TREES.values(), ids=TREES)
def test_prefix_sums_match_the_dense_basis(tree):
    basis = dense_basis(tree)
    values = np.random.default_rng(0).random((len(basis), 3))
    np.testing.assert_allclose(basis.T @ basis, np.eye(len(basis) - 1), atol=1e-12)
    np.testing.assert_allclose(basis.sum(0), 0, atol=1e-12)
    np.testing.assert_allclose(tree.to_balances(values), basis.T @ values, atol=1e-12)
    np.testing.assert_allclose(tree.balance_variances(values), basis.T**2 @ values, atol=1e-12)


def test_pruning_adds_up_branch_lengths_and_absent_features_join_at_the_root():
    tree, (absent,) = tree_of("((a:1,x:1):2,(b:3,c:4):5);", list("abcd"))
    assert tree.newick(np.array(list("abcd"), object)) == "((a:3,(b:3,c:4)n2:5)n1:0,d:5)n0:0;\n"
    assert (absent.ids, absent.share_of_reads) == (["d"], 0.25)


def test_the_order_of_children_does_not_matter():
    first, second = (
        tree_of(text, NAMES)[0] for text in ["((a,b,c),(d,e,f,g));", "((g,e,f,d),(c,a,b));"]
    )
    np.testing.assert_array_equal(dense_basis(first), dense_basis(second))


def test_a_deep_ladder_needs_no_recursion():
    names = [f"t{i}" for i in range(50_000)]
    tree = tree_of(ladder(names), names)[0]
    values = np.random.default_rng(0).normal(size=(len(names), 1))
    balances, tips = tree.to_balances(values), values[tree.order]
    assert np.square(balances).sum() == pytest.approx(len(values) * values.var(), rel=1e-10)
    for node in range(0, len(balances), 100):
        start, middle, stop = tree.splits[node]
        scale = ((middle - start) * ((stop - middle) / (stop - start))) ** 0.5
        literal = scale * (tips[start:middle].mean() - tips[middle:stop].mean())
        np.testing.assert_allclose(balances[node], literal, atol=1e-8)
    assert len(tree.phylogeny(np.array(names, object)).tips) == len(names)


def test_names_survive_parsing_and_writing():
    text = "[&R] ('a:b' [one], ('it''s':1e-3[&x=1,y=(2)],c_d)0.9:1,\r\n 'e [f];',5'end)'x y';\r\n"
    names = ["a:b", "it's", "c_d", "e [f];", "5'end"]
    assert list(parse_newick(text).tips.values()) == names
    written = tree_of(text, names)[0].phylogeny(np.array(names, object))
    assert list(written.tips.values()) == names


@pytest.mark.parametrize("text", ["", "((a,b);", "(a,b));", "(a:x,b);", "a,b;"])
def test_malformed_newick_is_refused(text):
    with pytest.raises(ValueError, match="not valid Newick"):
        parse_newick(text)


def test_underscores_stand_for_spaces_only_when_that_is_unambiguous():
    assert tree_of("(a_1,'b 2',c);", ["a 1", "b_2", "c"])[1] == []
    assert tree_of("(a_1,c);", ["a 1", "a_1", "c"])[1][0].ids == ["a 1"]
    assert tree_of("(a_1_2,c);", ["a 1_2", "a_1 2", "c"])[1][0].ids == ["a 1_2", "a_1 2"]


def test_node_names_avoid_feature_ids():
    assert balanced_tree(3).node_names(np.array(["n1", "a", "b"])) == ["nn0", "nn1"]


def test_apostrophes_that_scikit_bio_doubles_are_matched():
    assert tree_of("(5''-AMP,''a,3''-x,c);", ["5'-AMP", "'a", "3''-x", "c"])[1] == []
