import numpy as np
import pytest
from studies import study

from q2_mvae.core.analysis.clades import describe_sides
from q2_mvae.core.data.taxonomy import feature_names, lineages_in_ids, name_of, parse_lineage
from q2_mvae.core.data.tree import balanced_tree

LINEAGES = {
    # SILVA
    "d__Bacteria; f__Lachnospiraceae; g__uncultured; s__uncultured_bacterium": "Lachnospiraceae",
    "D_0__Bacteria;D_4__Lachnospiraceae;D_5__uncultured;D_6__gut metagenome": "Lachnospiraceae",
    "D_0__Bacteria;D_5__Blautia;Ambiguous_taxa": "Blautia",
    "d__Bacteria; f__Oscillospiraceae; g__UCG-005; s__human_gut": "Oscillospiraceae UCG-005",
    "d__Bacteria; f__Ruminococcaceae; g__Incertae_Sedis": "Ruminococcaceae",
    "d__Bacteria; o__Gammales; f__Unknown_Family; g__Acidibacter": "Acidibacter",
    "d__Bacteria; g__Blautia; s__Lachnospiraceae_bacterium": "Blautia",
    "d__Bacteria; g__Lachnospiraceae_NK4A136_group": "Lachnospiraceae NK4A136 group",
    "d__Bacteria; g__Dorea; s__Dorea_longicatena": "Dorea longicatena",
    # Greengenes 1 and 2
    "k__Bacteria;p__Cyanobacteria;c__;o__Synechococcales;g__Cyanobium": "Cyanobium",
    "k__Bacteria; g__[Ruminococcus]; s__gnavus": "[Ruminococcus] gnavus",
    "k__Bacteria; o__Bacteroidales; f__S24-7; g__; s__": "Bacteroidales S24-7",
    "k__Bacteria;p__Firmicutes;__;Other": "Firmicutes",
    "d__Bacteria; p__Firmicutes_A; g__Blautia_A_141781; s__": "Blautia A",
    "d__Bacteria; g__Blautia_A_141781; s__Blautia_A_141781 wexlerae": "Blautia A wexlerae",
    "d__Bacteria; c__Clostridia_258483": "Clostridia",
    "d__Bacteria; f__Oscillospiraceae_88309": "Oscillospiraceae",
    # GTDB
    "d__Bacteria;g__Blautia_A;s__Blautia_A sp900066145": "Blautia A",
    "o__Oscillospirales;f__CAG-272;g__UBA1740;s__UBA1740 sp900767035": "Oscillospirales UBA1740",
    "d__Bacteria;o__Oscillospirales;f__CAG-272;g__CAG-272": "Oscillospirales CAG-272",
    # UNITE
    "k__Fungi;p__Ascomycota;c__unidentified;s__Ascomycota_sp;sh__SH1234567.09FU": "Ascomycota",
    "k__Fungi;p__Fungi_phy_Incertae_sedis;g__Fungi_gen_Incertae_sedis;s__Fungi_sp": "Fungi",
    # RDP and mothur
    'Root;Bacteria(100);"Firmicutes"(100);Blautia(87);': "Blautia",
    "Bacteria(100);Lachnospiraceae(99);Lachnospiraceae_unclassified(99);": "Lachnospiraceae",
    "Bacteria;Lachnospiraceae;Lachnospiracea_incertae_sedis": "Lachnospiraceae",
    # MetaPhlAn
    "k__Bacteria|p__Firmicutes|g__Blautia": "Blautia",
    "k__Bacteria|g__Blautia|s__Blautia_obeum|t__SGB4811": "Blautia obeum",
    "k__Bacteria|p__Firmicutes|c__CFGB1|o__OFGB1|f__FGB1|g__GGB9|s__GGB9_SGB15": "Firmicutes",
    "k__Bacteria|f__Lachnospiraceae|g__Lachnospiraceae_noname": "Lachnospiraceae",
    "k__Bacteria|g__Blautia|s__Blautia_sp_CAG_257": "Blautia",
    "Unassigned": "unassigned",
    "": "unassigned",
}


@pytest.mark.parametrize(("lineage", "name"), LINEAGES.items())
def test_a_taxon_goes_by_its_deepest_real_name(lineage, name):
    assert name_of(parse_lineage(lineage)) == name


def test_confidences_do_not_split_a_taxon():
    assert parse_lineage("Bacteria(100);Blautia(87);") == parse_lineage("Bacteria(99);Blautia(99);")


def test_every_feature_has_a_name_of_its_own():
    ids = ["TACG" * 30 + "A", "TACG" * 30 + "C", "0123456789abcdef" * 2, "7"]
    names = feature_names(ids, ["g__Blautia", "g__Blautia", "", "g__Dorea"])
    assert names[0].startswith("Blautia (") and len(names[0]) == 18 and names[0] != names[1]
    assert names[2:] == ["01234567", "Dorea"]


def test_ids_that_are_lineages_or_pathways_name_themselves():
    ids = [
        "d__Bacteria;g__Blautia",
        "d__Bacteria;f__Rikenellaceae;g__",
        "d__Bacteria;f__Rikenellaceae;__",
    ]
    assert feature_names(ids, lineages_in_ids(ids)) == [
        "Blautia",
        "Rikenellaceae",
        "Rikenellaceae (2)",
    ]
    ids = ["k__B|g__Veillonella|s__Veillonella_sp_6_1_27", "k__B|g__Veillonella|s__uncultured"]
    assert feature_names(ids, ids) == ["Veillonella sp 6 1 27", "Veillonella (uncultured)"]
    ids = ["PWY-5100: pyruvate fermentation|g__Blautia", "PWY-5100: pyruvate fermentation|g__Dorea"]
    assert feature_names(ids, lineages_in_ids(ids)) == ids


def test_a_side_is_named_by_the_taxon_that_most_sets_it_apart():
    tree, generator = study().model.tree, np.random.default_rng(0)
    genera = np.sort(generator.integers(6, size=len(tree.order)))[np.argsort(tree.order)]
    ranks = [
        ("Bacteria", "Phylum" + "AB"[genus // 3], "Genus" + "ABCDEF"[genus]) for genus in genera
    ]
    named = describe_sides(tree, [";".join(lineage) for lineage in ranks])[0]
    for (start, middle, stop), words in zip(tree.splits, named, strict=True):
        side, sister = (
            [ranks[tip] for tip in tips]
            for tips in np.split(tree.order[start:stop], [middle - start])
        )
        contrast = {
            name: np.mean([name in tip for tip in side]) - np.mean([name in tip for tip in sister])
            for name in {name for tip in side for name in tip}
        }
        if max(contrast.values()) >= 0.15:
            assert contrast[words.split()[0]] == max(contrast.values())


def test_sides_that_are_alike_say_so():
    sides = describe_sides(balanced_tree(4), ["k__Bacteria;g__Blautia"] * 3 + ["k__Bacteria;g__"])
    assert [*zip(*sides, strict=True)] == [
        ("Blautia (2 features)", "other Bacteria (2 features)"),
        ("Blautia (1 feature)", "other Blautia (1 feature)"),
        ("Blautia (1 feature)", "other Bacteria (1 feature)"),
    ]
