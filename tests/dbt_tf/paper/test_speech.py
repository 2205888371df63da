import numpy as np
import pytest
import soundfile
from made_up import voice, write_sounds, write_speakers

from dbt_tf.data.formats.audio import SoundFiles
from dbt_tf.data.noise.silence import find_silences, mine_silence
from dbt_tf.data.reading import read_examples
from dbt_tf.recipes.recipe import SpeakerRecipe
from dbt_tf.utils.errors import InputError

GRID = list(np.ndindex(3, 3, 2))  # speaker, session, take
VOXCELEB = {f"wav/id1000{s + 1}/video-{c}/0000{t}.wav": s for s, c, t in GRID}
LAYOUTS = {
    "VoxCeleb1": VOXCELEB,
    "LibriSpeech": {f"LibriSpeech/dev-clean/{s}/{c}/{s}-{c}-000{t}.flac": s for s, c, t in GRID},
    "VCTK": {f"VCTK-Corpus/wav48/p22{s}/p22{s}_0{c}{t}.wav": s for s, c, t in GRID},
    "ELSDSR": {f"{'test' if c == 2 else 'train'}/FAM{'ABC'[s]}_S{'abr'[c]}{t}.wav": s for s, c, t in GRID},
    "a folder per speaker": {f"calls/{['Ada', 'Bo', 'Çağrı'][s]}/day {c}/{t}.WAV": s for s, c, t in GRID},  # noqa: RUF001
}


def write(root, paths):
    write_sounds(root, paths, seconds=0.05)
    lines = [f"{c + 1} {path.removeprefix('wav/')}" for path, (_, c, _) in zip(VOXCELEB, GRID, strict=True)]
    (root / "iden_split.txt").write_text("\n".join(lines))
    return root


def open_corpus(root, validation_share=0.0):
    return read_examples(root, SpeakerRecipe(validation_share=validation_share))


def members(corpus):
    return {split: list(speech.rows.paths) for split, speech in corpus.parts.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_speaker_is_on_every_side_and_no_utterance_is(layout, tmp_path):
    paths = LAYOUTS[layout]
    corpus = open_corpus(write(tmp_path, paths), validation_share=0.2)
    assert (corpus.layout, list(corpus.parts)) == (layout, ["train", "validation", "test"])
    assert sorted(path for split in members(corpus).values() for path in split) == sorted(paths)
    for split in corpus.parts.values():
        assert split.labels.tolist() == [paths[path] for path in split.rows.paths]
        assert set(split.labels) == {0, 1, 2}
    if layout not in ("VCTK", "ELSDSR"):
        sessions = [{path.rpartition("/")[0] for path in split} for split in members(corpus).values()]
        assert (sum(map(len, sessions)), corpus.warnings) == (9, [])


def test_the_test_set_depends_on_neither_the_depth_of_data_nor_the_validation_share(tmp_path):
    write(tmp_path, LAYOUTS["LibriSpeech"])
    deep = members(open_corpus(tmp_path / "LibriSpeech" / "dev-clean", 0.2))["test"]
    assert [f"LibriSpeech/dev-clean/{path}" for path in deep] == members(open_corpus(tmp_path))["test"]


def test_voxcelebs_own_split_is_kept_and_must_be_whole(tmp_path):
    write(tmp_path, VOXCELEB)
    for session, paths in enumerate(members(open_corpus(tmp_path / "wav")).values()):
        assert {path.split("/")[1] for path in paths} == {f"video-{session}"}
    (tmp_path / "wav/id10002/video-2/00001.wav").unlink()
    with pytest.raises(InputError, match=r"line 12: id10002/video-2/00001\.wav is not in"):
        open_corpus(tmp_path)
    (tmp_path / "iden_split.txt").unlink()
    with pytest.raises(InputError, match=r"iden_split\.txt: missing"):
        open_corpus(tmp_path)


def test_vctk_keeps_one_microphone(tmp_path, capsys):
    paths = {f"wav48/{s}/{s}_00{t}_mic{m}.flac": 0 for s in ("p225", "s5") for t in range(5) for m in (1, 2)}
    kept = [path for split in members(open_corpus(write(tmp_path, paths))).values() for path in split]
    assert sorted(kept) == sorted(path for path in paths if "mic1" in path)
    assert "left out 10 file(s) of the second microphone" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("a/1.wav a/2.wav b/1.wav", "the speaker b has no test audio"),
        ("train/a/1.wav train/b/1.wav test/a/2.wav", "the speaker b has no test audio"),
        ("a/1.wav b/1.wav 2.wav", r"2\.wav: is in no speaker's folder"),
        ("a/1.wav a/1.flac b/1.wav", "are one utterance"),
        ("x/p225/p225_001.wav y/p225/p225_001.wav", "are one utterance"),
        ("p225/p225_001.wav p225/p225_002.wav p225/odd.wav", r"do not fit it, such as p225/odd\.wav"),
        ("", "holds no WAV or FLAC files"),
    ],
)
def test_a_broken_corpus_is_named(paths, message, tmp_path):
    with pytest.raises(InputError, match=message):
        open_corpus(write(tmp_path, dict.fromkeys(paths.split(), 0)))


@pytest.mark.parametrize(
    ("part", "paths"),
    [("id10001", "a/00001.wav b/00001.wav"), ("19", "1/19-1-0.wav 2/19-2-0.wav"), ("train", "FAML_Sa.wav")],
)
def test_a_part_of_a_corpus_does_not_pass_for_a_folder_per_speaker(part, paths, tmp_path):
    with pytest.raises(InputError, match="is only a part of"):
        open_corpus(write(tmp_path / part, dict.fromkeys(paths.split(), 0)))


def test_an_unreadable_file_is_named(tmp_path):
    (write_speakers(tmp_path) / "s1" / "2.wav").write_bytes(b"RIFF")
    with pytest.raises(InputError, match=r"s1/2\.wav: not a readable"):
        open_corpus(tmp_path)


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100, 48_000])
def test_any_rate_and_channels_become_mono_at_16_khz_on_the_16_bit_scale(rate, tmp_path):
    tone = np.sin(2 * np.pi * 440 * np.arange(rate) / rate)
    soundfile.write(tmp_path / "a.flac", np.stack([0.4 * tone, 0.1 * tone], axis=1), rate)
    sounds, expected = (
        SoundFiles(tmp_path, ["a.flac"]),
        8192 * np.sin(2 * np.pi * 440 * np.arange(16_000) / 16_000),
    )
    assert sounds.lengths.tolist() == [16_000]
    np.testing.assert_allclose(sounds.read(0)[100:-100], expected[100:-100], atol=30)
    np.testing.assert_allclose(sounds.read(0, 4800, 1000)[100:-100], expected[4900:5700], atol=30)


def test_silence_is_the_pause_without_its_edges():
    assert find_silences(voice(0, 0) * 32768).tolist() == [[8000 + 320, 16_000 - 320]]
    assert not len(find_silences(np.random.default_rng(0).normal(0, 1000, 32_000)))


def test_clips_are_pauses_plus_gaussian_noise_of_the_variance(tmp_path):
    speech = open_corpus(write_speakers(tmp_path)).train.rows
    (clip,) = mine_silence(speech, count=5, variance=4, seed=0)
    pauses = np.concatenate([speech.read(speech.paths.index(p), a, b - a) for p, a, b in clip.sources])
    assert abs(pauses).max() < 100  # the tone reaches 9,830
    assert (clip.samples - pauses).var() == pytest.approx(4, rel=0.03)
    with pytest.raises(InputError, match="less than 4 s of silence"):
        list(mine_silence(speech.select(np.arange(2)), count=5, variance=1, seed=0))
