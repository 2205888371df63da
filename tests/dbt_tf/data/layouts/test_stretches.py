"""Labelled stretches of recordings, from their tables to the split, the noise and the stored table."""

import numpy as np
import pytest
import soundfile
from made_up import tree

from dbt_tf.data import splits
from dbt_tf.data.examples import TRAIN, VALIDATION
from dbt_tf.data.formats.audio import Clips
from dbt_tf.data.layouts import Choices, list_data
from dbt_tf.data.noise.derived import find_gaps, noise_from
from dbt_tf.data.noise.sets import Noise
from dbt_tf.data.reading import read_examples
from dbt_tf.recipes.own import OwnSoundRecipe
from dbt_tf.runs.examples import stored_examples, with_inventory, write_examples
from dbt_tf.runs.folder import RunFolder
from dbt_tf.utils.errors import InputError

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
AUDACITY = "1.500000\t2.500000\towl\n61.250000\t62.000000\tfox\n"
TRUTH = [("a.wav", 61.25, 62.0, "fox"), ("a.wav", 1.5, 2.5, "owl")]


def raven(titles, owl, fox):
    rows = f"1\tWaveform 1\t1\t1.5\t2.5\t0\t900\t{owl}\n2\tWaveform 1\t1\t61.25\t62\t0\t900\t{fox}\n"
    return f"{RAVEN}{titles}\n{rows}"


def record(path, seconds=70, rate=8000):
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.random.default_rng(list(path.name.encode())).integers(-99, 99, seconds * rate, np.int16)
    soundfile.write(path, samples, rate)
    return samples


def stretches(examples):
    rows = zip(examples.paths, examples.spans.tolist(), examples.labels, strict=True)
    return [(path, *span, examples.class_names[label]) for path, span, label in rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.csv", "file,start,end,label\na.wav,1.5,2.5,owl\na.wav,61.25,62,fox"),
        ("x.csv", "Start;End;Call;File\n1,5;2,5;owl;a.wav\n61,25;62;fox;a.wav"),
        ("x.csv", "id,startTime,endTime,species\na,0:01.5,0:02.5,owl\na,1:01.25,0:01:02,fox"),
        ("x.csv", "file,start_ms,end (ms),label\na.wav,1500,2500,owl\na.wav,61250,62000,fox"),
        ("x.csv", "file,start_sample,end_sample,label\na.wav,12000,20000,owl\na.wav,490000,496000,fox"),
        ("x.csv", "file,call_start_offset,call_end_offset,label\na.wav,1.5,2.5,owl\na.wav,61.25,62,fox"),
        ("x.csv", "file,offset,duration,label\na.wav,1.5,1,owl\na.wav,61.25,.75,fox"),
        ("x.tsv", "filename\tonset\toffset\tevent_label\na.wav\t1.5\t2.5\towl\na.wav\t61.25\t62\tfox"),
        ("x.txt", "a.wav\t1.5\t2.5\towl\na.wav\t61.25\t62\tfox"),
        ("a.csv", "start,end,label\n1.5,2.5,owl\n61.25,62,fox"),
        ("a.txt", "1.500000\t2.500000\towl\n\\\t-1.000000\t6334.588867\n61.250000\t62.000000\tfox\n"),
        ("labels/a_labels.txt", "2,000000\t2,000000\towl\r\n61,250000\t62,000000\tfox\r\n"),  # a point
        ("x.csv", "Survey, 2024\nStart;End;Call;File\n1,5;2,5;owl;a.wav\n61,25;62;fox;a.wav"),
        ("a.csv", "1.5,2.5,owl\n61.25,62,fox"),
        ("a.txt", "1.5 2.5 owl\n61.25 62 fox"),
        ("a.txt", "Start\tEnd\tLabel\n1.5\t2.5\towl\n61.25\t62\tfox"),
        *((name, AUDACITY) for name in ("A.TXT", "a.wav.txt", "labels_a.txt", "a - Label Track.txt")),
        ("labels.txt", AUDACITY),  # beside the only recording
        (
            "a.Table.1.selections.txt",
            f"{RAVEN}Avg Power Density (dB FS/Hz)\tAnnotation\n"
            "1\tWaveform 1\t1\t1.5\t2.5\t10.0\t900.0\t\towl\n"
            "1\tSpectrogram 1\t1\t1.5\t2.5\t10.0\t900.0\t-75.8\towl\n"
            "2\tWaveform 1\t1\t61.25\t62.0\t20.0\t800.0\t\tfox\n"
            "2\tSpectrogram 1\t1\t61.25\t62.0\t20.0\t800.0\t-71.2\tfox\n",
        ),
        (
            "night.selections.txt",
            f"{RAVEN}Species\tFile Offset (s)\tBegin File\n"
            "1\tSpectrogram 1\t1\t601,5\t602,5\t10,0\t900,0\towl\t1,5\ta.wav\n"
            "2\tSpectrogram 1\t1\t661,25\t662,0\t20,0\t800,0\tfox\t61,25\ta.wav\n",
        ),
    ],
)
def test_each_way_to_write_stretches_gives_the_same(tmp_path, name, text):
    record(tmp_path / "a.wav")
    tree(tmp_path, "", {name: text})
    assert stretches(list_data(tmp_path)) == TRUTH
    assert [row[1:] for row in stretches(list_data(tmp_path / name))] == [row[1:] for row in TRUTH]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.csv", "file,start,end,label\na.wav,1500,2500,owl\na.wav,3,4,fox", "line 2.*has 70 s.*start_ms"),
        ("x.csv", "file,start,end,label\na.wav,1,2,owl\na.wav,60,75,fox", "line 3.*ends at 75 s"),
        ("x.csv", "file,start,end,label\na.wav,1,2,owl\na.wav,9,3,fox", "line 3.*from 9 to 3 s"),
        ("x.csv", "file,start,end,label\na.wav,1,2,owl\na.wav,1m3s,9,fox", "line 3.*not '1m3s'"),
        ("x.csv", "file;start_ms;end_ms;label\na.wav;500;1,250;owl\na.wav;3;90;fox", "decimals or thousands"),
        ("one/a.txt", "1.0\t2.0\towl\n3.0\t4.0\t\n", "line 2: has no label"),
        ("one/a.txt", "Night 1\n1m3s\t9\towl\n3.0\t4.0\tfox\n", "a.txt line 2: .*not '1m3s'"),
        ("one/a.txt", "\t2.0\towl\n3.0\t4.0\tfox\n", "a.txt line 1: .*not ''"),
        ("one/a.txt", "-0.5\t2.0\towl\n3.0\t4.0\tfox\n", "a.txt line 1: .*not '-0.5'"),
        (
            "one/a_2.txt",
            f"Night 2\n{AUDACITY}",
            r"no recording is called a_2.*\(one, two\), use --ignore-tables",
        ),
        (
            "one/a.txt",
            raven("Species\tCall", "owl\thoot", "owl\tscreech"),
            "could be the label: Species, Call",
        ),
        ("one/a.txt", raven("Species\tQuality", "\tgood", "\tpoor"), "its column Species is empty"),
        ("one/a.txt", raven("Annotation", "", ""), "no column holds labels"),
        ("Label Track.txt", "1.0\t2.0\towl\n", "no recording is called Label Track"),
        (
            "x.txt",
            f"{RAVEN}Begin File\tCall\n1\tWaveform 1\t1\t1\t2\t0\t9\ta.wav\towl\n"
            "2\tWaveform 1\t1\t3\t4\t0\t9\ta.wav\towl\n3\tWaveform 1\t1\t9\t11\t0\t9\tb.wav\tfox",
            "File Offset",
        ),
    ],
)
def test_doubtful_stretches_are_refused_though_the_folders_could_be_classes(tmp_path, name, text, message):
    record(tmp_path / "one/a.wav")
    record(tmp_path / "two/b.wav")
    with pytest.raises(InputError, match=message):
        list_data(tree(tmp_path, "", {name: text}))


@pytest.fixture
def sites(tmp_path):
    """Folders that would be classes, were it not for the labels."""
    record(tmp_path / "north/a.wav")
    record(tmp_path / "south/b.wav")
    return tmp_path


@pytest.mark.parametrize(
    "top", ["", "\ufeff", "Night of 3 May, 2024\n\n", "# by Ann\n# start and end in s\n"]
)
@pytest.mark.parametrize(
    "text",
    [
        AUDACITY,
        AUDACITY.replace(".", ","),
        "start;end;label\n1,5;2,5;owl\n61,25;62;fox",
        raven("Species\tCall type", "owl\t", "fox\t"),
        raven("Annotation\tQuality\tSpecies\tNotes", "\t\towl\tfaint", "\t\tfox\t"),
        raven("Annotation\tCall", "\towl", "\tfox"),
    ],
    ids=range(6),
)
def test_title_lines_and_empty_columns_change_no_stretch(sites, top, text):
    examples = list_data(tree(sites, "", {"north/a.txt": top + text}))
    assert stretches(examples) == [(f"north/{path}", *rest) for path, *rest in TRUTH]
    assert ("Took line 1 of a.txt as a remark" in " ".join(examples.notes)) == ("\n" in top)


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 2)])
@pytest.mark.parametrize("name", ["north/a.txt", "Label Track.txt"])
def test_labels_in_another_encoding_are_refused_by_name_and_line(sites, name, encoding, line):
    (sites / name).write_text(AUDACITY.replace("fox", "föx"), encoding=encoding)
    with pytest.raises(InputError, match=f"{name} line {line}: not UTF-8"):
        list_data(sites)


def test_labels_in_a_format_that_is_not_read_get_a_warning(sites):
    examples = list_data(tree(sites, "north/a.TextGrid south/b_labels.xlsx"))
    assert examples.warnings[0].startswith("2 file(s) are named after recordings but give no stretches")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("README.txt", "Two sites\n2024 05 May"),
        ("north/a.csv", "time,pitch,confidence\n0.01,220.5,0.9"),
        ("days.tsv", "day\tcalls\tweather\n1\t12\train"),
        ("clips.csv", "file,start_time,duration\na.wav,05:30:00,30\nb.wav,2024-05-03 06:00,30"),
    ],
)
def test_other_numbers_leave_the_classes_to_the_folders(sites, name, text):
    assert list_data(tree(sites, "", {name: text})).class_names == ["north", "south"]


def test_labels_in_a_sibling_folder_go_to_the_recording_of_their_own_site(tmp_path):
    for seconds, site in enumerate(["north", "south"], start=3):
        record(tmp_path / f"{site}/audio/a.wav", seconds)
        tree(tmp_path, "", {f"{site}/labels/a.txt": f"1\t2\t{site}"})
    assert stretches(list_data(tmp_path)) == [(f"{x}/audio/a.wav", 1, 2, x) for x in ("north", "south")]
    with pytest.raises(InputError, match=r"could label north/audio/a\.wav or south/audio/a\.wav"):
        list_data(tree(tmp_path, "", {"a.txt": "1\t2\towl"}))


def test_clips_stay_whole_if_their_times_are_those_in_an_original(tmp_path):
    for name in "abc":
        record(tmp_path / f"{name}.wav", seconds=4)
    table = "file,start,end,class\na.wav,0,4,owl\nb.wav,0.5,4.5,owl\nc.wav,58.5,62.5,fox"
    assert list_data(tree(tmp_path, "", {"x.csv": table})).spans is None
    table = "file,start,end,class\na.wav,0,4,owl\nb.wav,0,4,owl\nc.wav,1,2,fox"
    assert stretches(list_data(tree(tmp_path, "", {"x.csv": table})))[0] == ("c.wav", 1, 2, "fox")


def test_every_label_file_is_read_and_finds_the_recording_beside_it(tmp_path):
    for number in range(60):
        record(tmp_path / f"{number}/test_site.wav", seconds=2)
        (tmp_path / f"{number}/test_site.txt").write_text(f"0\t1\tcall {number}\n0.5\t1.5\towl")
    examples = list_data(tmp_path)
    assert examples.count(TRAIN) == 120
    assert all(label in ("owl", f"call {path.split('/')[0]}") for path, _, _, label in stretches(examples))
    assert "60 stretch(es) overlap one of another class" in examples.warnings[0]


def nights(folder, count):
    """Write recordings with a call of half a second in every third second."""
    for night in range(count):
        record(folder / f"{night}.wav", seconds=60, rate=16_000)
        lines = (f"{3 * n + 1}\t{3 * n + 1.5}\t{'owl' if n < 10 else 'fox'}\n" for n in range(20))
        (folder / f"{night}.txt").write_text("".join(lines))
    return read_examples(folder, OwnSoundRecipe(validation_share=0.2))


def test_a_stretch_holds_its_own_samples_also_when_the_run_resumes(tmp_path):
    examples, run = nights(tmp_path / "data", 1), RunFolder(tmp_path)
    write_examples(run, with_inventory(examples, (), Choices()))
    stored = stored_examples(run, tmp_path / "data", (), Choices(), None)
    samples, _ = soundfile.read(tmp_path / "data/0.wav", dtype="int16")
    for table in (examples, stored):
        assert stretches(table)[0] == ("0.wav", 31, 31.5, "fox")
        np.testing.assert_array_equal(table.inputs.read(0), samples[496_000:504_000])
        np.testing.assert_array_equal(table.inputs.read(0, 7000, 5000), samples[503_000:504_000])
    assert examples.inputs.select([0]).fingerprint() != examples.inputs.select([1]).fingerprint()


def test_a_recording_stays_on_one_side_and_only_training_ones_give_noise(tmp_path):
    examples = nights(tmp_path, 5)
    trained, validated = (set(np.array(examples.paths)[examples.splits == x]) for x in (TRAIN, VALIDATION))
    assert (len(trained), len(validated), examples.warnings) == (4, 1, [])
    gaps = find_gaps(examples)
    assert set(gaps.paths) == trained
    np.testing.assert_allclose(gaps.spans[[0, 1, 20]], [[0, 0.9], [1.6, 3.9], [58.6, 59.9]])
    assert set(noise_from(gaps, examples.train.rows).train.lengths) == {8000}


def test_given_noise_follows_the_gaps_and_has_no_neighbours(tmp_path):
    examples = nights(tmp_path, 5)
    gaps, clips = find_gaps(examples), Clips([np.full(length, 7.0) for length in (100, 200, 300)])
    alone = noise_from(gaps, examples.train.rows)
    both = noise_from(gaps, examples.train.rows, Noise(clips.select([0, 1]), clips.select([2])))
    assert both.neighbours.tolist() == [*alone.neighbours, -1, -1]
    assert both.held_out.lengths.tolist() == [*alone.held_out.lengths, 300]
    some = both.train.select(np.array([3, len(both.train) - 1])).select(np.array([1, 0]))
    assert (some.name(0), some.read(0).tolist()) == ("clip 1", [7] * 200)
    np.testing.assert_array_equal(some.read(1, 10, 20), alone.train.read(3, 10, 20))
    assert some.fingerprint() != some.select(np.array([1, 0])).fingerprint()


def test_a_single_recording_is_split_in_time_with_a_warning(tmp_path):
    examples = nights(tmp_path, 1)
    assert "Too few recordings" in examples.warnings[0]
    for label in range(2):
        starts = examples.spans[(examples.splits == VALIDATION) & (examples.labels == label), 0]
        assert np.diff(starts).tolist() == [3]
    assert (splits.folds(examples, 5) >= 0).all()


def test_stretches_that_cover_their_recording_leave_no_noise(tmp_path):
    record(tmp_path / "a.wav", seconds=20)
    (tmp_path / "a.txt").write_text("".join(f"{n}\t{n + 1}\t{n % 2}\n" for n in range(20)))
    assert find_gaps(read_examples(tmp_path, OwnSoundRecipe())) is None


@pytest.mark.parametrize(
    "content", [b"", b"\r\n\r\n", b"\xef\xbb\xbf", b"Night 2\nstart;end\n", RAVEN.encode()]
)
def test_a_recording_with_an_empty_label_file_is_all_gaps_and_one_without_a_file_is_left_out(
    tmp_path, content
):
    for name in ("a", "calm", "unheard"):
        record(tmp_path / f"{name}.wav")
    (tmp_path / "a.txt").write_text(AUDACITY)
    (tmp_path / "calm.txt").write_bytes(content)
    examples = read_examples(tmp_path, OwnSoundRecipe())
    assert (stretches(examples), examples.blank) == (TRUTH, {"calm.wav": TRAIN})
    assert not any("calm" in warning for warning in examples.warnings)
    assert "Left out 1 file(s) that no table labels, such as unheard.wav." in examples.notes

    gaps = find_gaps(examples)
    assert (gaps.paths[-1], gaps.spans[-1].tolist()) == ("calm.wav", [0, 69.9])
    neighbours = noise_from(gaps, examples.train.rows).neighbours
    assert (neighbours[0], neighbours[30], neighbours[-1]) == (1, 0, -1)


def test_an_empty_recording_of_the_test_split_is_not_trained_on(tmp_path):
    for split in ("train", "test"):
        for name, labels in ((f"{split}-a", AUDACITY), (f"{split}-calm", "")):
            record(tmp_path / split / f"{name}.wav")
            (tmp_path / split / f"{name}.txt").write_text(labels)
    gaps = find_gaps(read_examples(tmp_path, OwnSoundRecipe()))
    assert set(gaps.paths) == {"train/train-a.wav", "train/train-calm.wav"}
