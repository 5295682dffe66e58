"""Our quick writers and reader, against QIIME 2's and scikit-bio's own."""

import numpy as np
import pandas as pd
import pytest
import qiime2
import skbio

from q2_mvae.types.readers import read_plain_numbers
from q2_mvae.types.writers import write_distances, write_table

IDS = ["001", "1e5", "NA", "nan", "null", "a#b", "é ß", "[1,2]", "it's", "a\u2028b"]


def numbers(ids=IDS):
    generator, shape = np.random.default_rng(0), (len(ids), 2000)
    values = generator.normal(size=shape) * 10 ** generator.uniform(-200, 200, shape)
    values[0, :5] = [0, 1, -10, 0.001, 999_999_999_999]
    return pd.DataFrame(values, pd.Index(ids, name="id")).add_prefix("PC")


def test_numbers_keep_ten_digits_and_gaps_stay_gaps(tmp_path):
    frame = numbers().iloc[:, :300].assign(note="null")
    frame.iloc[1, [0, 7, 299]] = np.nan
    write_table(frame, tmp_path / "table.tsv")
    read = qiime2.Metadata.load(str(tmp_path / "table.tsv")).to_dataframe()
    pd.testing.assert_frame_equal(read[frame.columns], frame, rtol=5e-10, atol=0)


def test_whole_numbers_stay_whole_and_infinities_are_refused(tmp_path):
    frame = pd.DataFrame({"a": [5000.0], "b": [1.05], "c": [10.0]}, ["s.0"])
    write_table(frame, path := tmp_path / "table.tsv")
    assert path.read_text().endswith("\ns.0\t5000\t1.05\t10\n")
    with pytest.raises(ValueError, match="'b'.* infinite"):
        write_table(frame.assign(b=-np.inf), path)


def test_rows_keep_their_order_across_blocks(tmp_path):
    write_table(numbers(), tmp_path / "table.tsv")
    read = read_plain_numbers(tmp_path / "table.tsv")
    pd.testing.assert_frame_equal(read, numbers(), rtol=5e-10, atol=0)


PLAIN = {
    "as written": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last line break": lambda text: text.rstrip(),
    "comments and empty rows": lambda text: text.replace("\nNA", "\n # 1\t2\n\t\t\n \nNA"),
    "padding": lambda text: text.replace("NA\t", " NA \t ").replace("PC1", "PC1 "),
    "legacy header": lambda text: text.replace("id", "#SampleID", 1),
}
NOT_PLAIN = {
    "quotes": lambda text: text.replace("NA", '"NA"'),
    "gap": lambda text: text + "more\t1\t\t2\n",
    "short row": lambda text: text + "more\t1\n",
    "text": lambda text: text.replace("numeric", "categorical", 1),
    "comment first": lambda text: "# mine\n" + text,
    "missing values": lambda text: text.replace("\n001", "\n#q2:missing\tblank\n001"),
}


@pytest.mark.parametrize("name", PLAIN | NOT_PLAIN)
def test_the_quick_reader_agrees_with_qiime_2_or_declines(name, tmp_path):
    write_table(numbers().iloc[:, :3], path := tmp_path / "table.tsv")
    path.write_bytes((PLAIN | NOT_PLAIN)[name](path.read_text("utf-8")).encode())
    expected, found = qiime2.Metadata.load(str(path)).to_dataframe(), read_plain_numbers(path)
    if name in PLAIN:
        pd.testing.assert_frame_equal(found, expected, rtol=1e-14, atol=0)
    else:
        assert found is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.replace(b"\nNA", b"\n001"),
        lambda data: data.replace(b"PC1", b"PC2"),
        lambda data: data[: data.index(b"001")],
        lambda data: b"",
    ],
)
def test_the_quick_reader_leaves_a_damaged_file_to_qiime_2(damage, tmp_path):
    write_table(numbers().iloc[:, :3], path := tmp_path / "table.tsv")
    path.write_bytes(damage(path.read_bytes()))
    assert read_plain_numbers(path) is None


@pytest.mark.parametrize("scale", [0, 1e-3, 9.9999999999, 123, 1e10])
def test_distances_are_written_to_eight_digits(tmp_path, scale):
    upper = np.triu(np.random.default_rng(0).random((300, 300)) ** 4, 1)
    distances, ids = scale * (upper + upper.T) / upper.max(), [f"é {row}" for row in range(300)]
    write_distances(ids, distances, tmp_path / "distances.tsv")
    read = skbio.DistanceMatrix.read(str(tmp_path / "distances.tsv"))
    assert list(read.ids) == ids
    np.testing.assert_allclose(read.data, distances, rtol=5e-8)
