import pytest

from framelane.media import ClipDataset
from framelane.wire import InputError
from support.videos import jpeg, number_on, numbered, numbered_video

pytestmark = pytest.mark.filterwarnings("ignore:skipped", "ignore:.*counts as a title")

CLEAN = "path,label,start,end\nmy clips/a 1.mp4,high jump,0.5,1.5\nmy clips/é.mp4,run,,\n"
BARE = CLEAN.partition("\n")[2]
SAVED = {
    "clean": CLEAN,
    "no header": BARE,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows code page": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "semicolons and decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".5", ",5"),
    "tabs": BARE.replace(",", "\t"),
    "spaces": BARE.replace(",", " "),
    "spaces with a header": CLEAN.replace(",", "  "),
    "spaces and quotes": '"my clips/a 1.mp4" "high jump" 0.5 1.5\n"my clips/é.mp4" run',
    "padding": CLEAN.replace(",", " , "),
    "title and blank rows": "Video list,,,\n,,,\n\n" + CLEAN.replace("\n", "\n\n") + "# the end\n",
    "title and no header": "Training clips, March\n" + BARE,
    "title over spaces": "Video list\n" + BARE.replace(",", " "),
    "header in another language": "Datei;Klasse;Anfang;Ende\n" + BARE.replace(",", ";"),
    "backslashes": BARE.replace("my clips/", ".\\my clips\\"),
    "empty first column": "".join(f",{line}\n" for line in BARE.splitlines()),
    "timecodes": CLEAN.replace("0.5,1.5", "00:00:00.5,0:01.5"),
    "frame numbers": CLEAN.replace("start,end", "start_frame,end_frame").replace("0.5,1.5", "5,15"),
    "first and last frame": (
        CLEAN.replace("start,end", "first_frame,last_frame").replace("0.5,1.5", "5,14")
    ),
    "from and to": CLEAN.replace("start,end", "From (s),To (s)"),
    "milliseconds": CLEAN.replace("start,end", "ms_from,ms_to").replace("0.5,1.5", "500,1500"),
    "timestamps": CLEAN.replace("start,end", "start_timestamp,stop_timestamp"),
    "label first": "high jump,my clips/a 1.mp4,0.5,1.5\nrun,my clips/é.mp4\n",
    "other columns": (
        ',Class,Notes,End (s),Start (s),File Name\n0,high jump,"two,\nlines",1.5,0.5,'
        "my clips/a 1.mp4\n1,run,,,,my clips/é.mp4\n"
    ),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, video = tmp_path_factory.mktemp("listed"), numbered_video(20, (32, 64))
    (root / "my clips/take 1").mkdir(parents=True)
    for name in ("a 1.mp4", "é.mp4"):
        (root / "my clips" / name).write_bytes(video)
    for n in range(6):
        (root / f"my clips/take 1/{n}.jpg").write_bytes(jpeg(numbered(n, (32, 64))))
    return root


def read(path, root, **settings):
    clips = ClipDataset(path, root=root, frames=2, **settings)
    items = [(clips.classes[i["label"]], list(map(number_on, i["frames"]))) for i in clips]
    return items, clips.skipped


@pytest.mark.parametrize("way", SAVED)
def test_a_list_reads_the_same_however_it_was_saved(root, write, way):
    expected = [("high jump", [5, 14]), ("run", [0, 19])]
    assert read(write("list.csv", SAVED[way]), root) == (expected, {})


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.encode("utf-16-le"), r"line 1 holds '.x00'"),
        (CLEAN + "\ufeff" + BARE, r"line 4 holds '.ufeff'"),
        (CLEAN + "\x1a", r"line 4 holds '.x1a'"),
    ],
)
def test_a_list_that_is_not_plain_text_says_where(root, write, saved, cause):
    with pytest.raises(InputError, match=f"{cause}; save it as UTF-8"):
        read(write("list.csv", saved), root)


def test_a_folder_of_frames_is_cut_by_frame_number_and_class_numbers_are_tidied(root, write):
    path = write("list.txt", "my clips/take 1 1.0 2 5\nmy clips/take 1 2.000e+00\n")
    assert read(path, root) == ([("1", [2, 4]), ("2", [0, 5])], {})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gone.mp4,run", "'gone.mp4' is neither a file nor a folder"),
        ("my clips/é.mp4", "has no label"),
        ("my clips/é.mp4,run,soon,2", "start is 'soon'"),
        ('my clips/é.mp4,run,0,"1,500"', "could be 1500 or 1.500"),
        ("my clips/é.mp4,run,2,1", "must be after start"),
        ("my clips/é.mp4,run,0,5,1,5", "it has 6 cells"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(root, write, line, cause):
    path = write("list.csv", f"{CLEAN}\n{line}\n")
    items, skipped = read(path, root)
    assert len(items) == 2
    assert cause in skipped["list.csv line 5"]
    with pytest.raises(InputError, match=r"list\.csv line 5: "):
        read(path, root, strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,start,end\nmy clips/é.mp4,0,1\n", "line 1 names no column label"),
        ("my clips/take 1 6 3\n", "line 1: 3 could be a start, a label or part of one"),
        ("elsewhere/a b.mp4 run\n", "line 1: 'elsewhere/a b.mp4' is neither"),
        ("path,label,start_time,end_frame\nmy clips/é.mp4,run,1,15\n", "use one unit"),
        ("path,label\n", "holds no samples"),
        ("", "holds no samples"),
    ],
)
def test_a_list_that_cannot_be_read_says_why(root, write, text, message):
    with pytest.raises(InputError, match=message):
        read(write("list.csv", text), root)


def test_a_missing_first_sample_is_no_title(root, write):
    _, skipped = read(write("list.csv", "take9,run\n" + BARE), root)
    assert list(skipped) == ["list.csv line 1"]


def test_labels_that_differ_only_in_spelling_get_a_warning(root, write):
    with pytest.warns(RuntimeWarning, match="'Run' and 'run' count as two classes"):
        read(write("list.csv", CLEAN + "my clips/é.mp4,Run\n"), root)


def test_a_range_in_columns_that_are_not_read_gets_a_warning(root, write):
    with pytest.warns(RuntimeWarning, match="a start and an end that are not read"):
        read(write("list.csv", CLEAN.replace("start,end", "start_min,end_min")), root)
