"""Imitations of well-known downloads. No code knows any of them by name."""

import re
from typing import NamedTuple

import pytest
from listings import entries
from made_up import tree

from dbt_tf.data.layouts import Choices, list_data
from dbt_tf.utils.errors import InputError


class Download(NamedTuple):
    """Each file is `PATH=SPLIT:CLASS`, `PATH=CLASS` for training, or a bare path if it is to be left out.

    With a `doubt`, it is refused with that message until it gets the `choices`.
    """

    files: str
    texts: dict = {}  # noqa: RUF012
    doubt: str = ""
    choices: Choices = Choices()


DOWNLOADS = {
    "Intel scenes": Download(
        """seg_train/seg_train/sea/1.jpg=sea seg_train/seg_train/street/2.jpg=street seg_pred/seg_pred/5.jpg
        seg_test/seg_test/sea/3.jpg=test:sea seg_test/seg_test/street/4.jpg=test:street"""
    ),
    "10 monkey species": Download(
        """training/training/n0/1.jpg=n0 training/training/n1/2.jpg=n1
        validation/validation/n0/3.jpg=validation:n0""",
        {"monkey_labels.txt": "Label, Latin Name, Train Images\nn0, alouatta, 131\nn1, patas, 139\n"},
    ),
    "a Synology share": Download(
        "cat/1.jpg=cat dog/2.jpg=dog @eaDir/cat/THUMB.jpg cat/@eaDir/1.jpg/SYNOPHOTO_THUMB_M.jpg"
    ),
    "Cassava": Download(
        "train_images/10.jpg=0 train_images/11.jpg=3 test_images/12.jpg",
        {
            "train.csv": "image_id,label\n10.jpg,0\n11.jpg,3",
            "sample_submission.csv": "image_id,label\n12.jpg,4",
        },
    ),
    "APTOS": Download(
        "train_images/0a.png=2 train_images/0b.png=4 test_images/0c.png",
        {"train.csv": "id_code,diagnosis\n0a,2\n0b,4", "test.csv": "id_code\n0c"},
    ),
    "CIFAR-10 on Kaggle": Download(
        "train/1.png=frog train/2.png=truck test/1.png test/2.png test/3.png",
        {"trainLabels.csv": "id,label\n1,frog\n2,truck"},
    ),
    "Speech Commands": Download(
        """yes/a_nohash_0.wav=yes yes/b_nohash_0.wav=validation:yes no/a_nohash_0.wav=no
        no/c_nohash_0.wav=test:no _background_noise_/tap.wav""",
        {"validation_list.txt": "yes/b_nohash_0.wav\n", "testing_list.txt": "no/c_nohash_0.wav\n"},
    ),
    "Roboflow": Download(
        "train/a.rf.1.jpg=cat train/b.rf.2.jpg=dog valid/c.rf.3.jpg=validation:dog",
        {
            "train/_classes.csv": "filename, cat, dog\na.rf.1.jpg, 1, 0\nb.rf.2.jpg, 0, 1",
            "valid/_classes.csv": "filename, cat, dog\nc.rf.3.jpg, 0, 1",
            "README.roboflow.txt": "This dataset was exported via roboflow.com",
        },
    ),
    "Hugging Face": Download(
        "data/train/0.png=cat data/train/1.png=dog data/test/0.png=test:dog",
        {
            "data/train/metadata.jsonl": '{"file_name": "0.png", "label": "cat"}\n'
            '{"file_name": "1.png", "label": "dog"}',
            "data/test/metadata.jsonl": '{"file_name": "0.png", "label": "dog"}',
        },
    ),
    "ESC-50": Download(
        "audio/1-100-A-0.wav=dog audio/2-101-A-14.wav=birds audio/2-102-A-0.wav=dog esc50.gif",
        {
            "meta/esc50.csv": "filename,fold,target,category,esc10,src_file,take\n"
            "1-100-A-0.wav,1,0,dog,True,100,A\n2-101-A-14.wav,2,14,birds,False,101,A\n"
            "2-102-A-0.wav,2,0,dog,True,102,A"
        },
    ),
    "UrbanSound8K": Download(
        "audio/fold1/7-3-0-0.wav=bark audio/fold1/8-8-0-0.wav=siren audio/fold2/9-3-0-0.wav=bark",
        {
            "metadata/UrbanSound8K.csv": "slice_file_name,fsID,start,end,salience,fold,classID,class\n"
            "7-3-0-0.wav,7,0,4,1,1,3,bark\n8-8-0-0.wav,8,0,4,2,1,8,siren\n9-3-0-0.wav,9,1,5,1,2,3,bark"
        },
    ),
    "GTSRB": Download(
        "Train/0/a.png=0 Train/1/b.png=1 Test/0.png=test:1 Test/1.png=test:0 Meta/0.png Meta/1.png",
        {
            "Train.csv": "Width,Height,ClassId,Path\n27,26,0,Train/0/a.png\n28,26,1,Train/1/b.png",
            "Test.csv": "Width,Height,ClassId,Path\n53,54,1,Test/0.png\n42,45,0,Test/1.png",
            "Meta.csv": "Path,ClassId,ShapeId\nMeta/0.png,0,1\nMeta/1.png,1,1",
        },
    ),
    "Tiny ImageNet": Download(
        """train/n01/images/n01_0.JPEG=n01 train/n02/images/n02_0.JPEG=n02 test/images/test_0.JPEG
        val/images/val_0.JPEG=validation:n02 val/images/val_1.JPEG=validation:n01""",
        {
            "train/n01/n01_boxes.txt": "n01_0.JPEG\t0\t10\t63\t58",
            "train/n02/n02_boxes.txt": "n02_0.JPEG\t2\t12\t60\t50",
            "val/val_annotations.txt": "val_0.JPEG\tn02\t0\t32\t44\t62\nval_1.JPEG\tn01\t52\t55\t57\t59",
            "wnids.txt": "n01\nn02",
            "words.txt": "n01\tgoldfish\nn02\tsalamander",
        },
    ),
    "Food-101": Download(
        "images/pie/1.jpg=pie images/pie/2.jpg=test:pie images/soup/3.jpg=soup",
        {"meta/train.txt": "pie/1\nsoup/3", "meta/test.txt": "pie/2", "meta/classes.txt": "pie\nsoup"},
    ),
    "Imagenette": Download(
        "train/n01/1.JPEG=n01 train/n02/2.JPEG=n02 val/n01/3.JPEG=validation:n01",
        {
            "noisy_imagenette.csv": "path,noisy_labels_0,noisy_labels_50,is_valid\n"
            "train/n01/1.JPEG,n01,n02,False\ntrain/n02/2.JPEG,n02,n02,False\nval/n01/3.JPEG,n01,n01,True"
        },
    ),
    "HAM10000": Download(
        "images_part_1/I_1.jpg=nv images_part_1/I_2.jpg=mel images_part_2/I_3.jpg=nv",
        {"metadata.csv": "lesion_id,image_id,dx,sex\nH1,I_1,nv,male\nH2,I_2,mel,male\nH1,I_3,nv,female"},
        "3 columns could be the label: lesion_id, dx, sex. Choose with --label-column",
        Choices(label_column="dx"),
    ),
    "Dogs vs. Cats": Download(
        "train/cat.0.jpg=cat train/dog.0.jpg=dog test1/1.jpg",
        {"sampleSubmission.csv": "id,label\n1,0"},
        "no folder per class in its training split, train/. .* --label-pattern",
        Choices(label_pattern=re.compile(r"(\w+)\.\d+\.jpg")),
    ),
    "PlantVillage": Download(
        "color/rust/1.jpg=rust color/scab/2.jpg=scab grayscale/rust/1.jpg grayscale/scab/2.jpg",
        doubt="classes could be color, grayscale, or their subfolders rust, scab",
        choices=Choices(label_pattern=re.compile(r"color/(\w+)")),
    ),
    "chest X-rays": Download(
        """x/train/NORMAL/1.jpeg=NORMAL x/train/ILL/2.jpeg=ILL x/val/ILL/3.jpeg=validation:ILL
        x/x/train/NORMAL/1.jpeg x/x/train/ILL/2.jpeg x/x/val/ILL/3.jpeg x/__MACOSX/x/train/ILL/._2.jpeg"""
    ),
    "GTZAN": Download(
        "genres/blues/blues.0.wav=blues genres/rock/rock.0.wav=rock",
        {"features.csv": "filename,tempo,label\nblues.0.wav,123.0,blues\nrock.0.wav,67.9,rock"},
    ),
    "Oxford pets": Download(
        """images/Bengal_1.jpg=1 images/pug_1.jpg=2 images/pug_2.jpg=test:2 annotations/trimaps/Bengal_1.png
        annotations/trimaps/pug_1.png annotations/trimaps/pug_2.png""",
        {
            "annotations/list.txt": "#Image CLASS-ID SPECIES\n#ID: 1:37 Class ids\n#SPECIES: 1:Cat 2:Dog\n"
            "Bengal_1 1 1\npug_1 2 1\npug_2 2 1",
            "annotations/trainval.txt": "Bengal_1 1 1\npug_1 2 1",
            "annotations/test.txt": "pug_2 2 2",
        },
        "columns could be the label",
        Choices(label_column="2"),
    ),
    "COVID radiography": Download(
        "ill/images/1.png=ill ill/masks/1.png well/images/2.png=well well/masks/2.png"
    ),
    "breast ultrasound": Download("benign/b1.png=benign benign/b1_mask.png normal/n1.png=normal"),
    "protective gear": Download("masks/1.png=masks helmets/1.png=helmets gloves/1.png=gloves"),
    "face masks": Download("with_mask/0_mask.png=with_mask no_mask/0.png=no_mask"),
    "gear in a folder of data": Download("data/masks/1.png=masks data/helmets/1.png=helmets"),
    "CUB-200": Download(
        "images/gull/1.jpg=gull images/tern/2.jpg=tern segmentations/gull/1.png segmentations/tern/2.png"
    ),
    "masks in a folder of any name": Download("a/img/1.png=a a/gt/1_mask.png b/2.png=b b/masks/2_mask.png"),
    "FSD50K": Download(
        "dev_audio/10.wav=Bark dev_audio/11.wav=validation:Rain eval_audio/20.wav=test:Bark",
        {
            "truth/dev.csv": "fname,labels,split\n10,Bark,train\n11,Rain,val",
            "truth/eval.csv": "fname,labels\n20,Bark",
        },
    ),
    "CelebA": Download(
        "img/1.jpg=1 img/2.jpg=-1 img/3.jpg=-1",
        {
            "list_attr.txt": "3\nBald Male \n1.jpg -1  1\n2.jpg -1 -1\n3.jpg  1 -1",
            "list_eval_partition.txt": "1.jpg 0\n2.jpg 0\n3.jpg 1",
        },
        "could be the label: Bald, Male",
        Choices(label_column="Male"),
    ),
    "Common Voice": Download(
        "clips/1.mp3=male clips/2.mp3=female clips/3.mp3 clips/4.mp3=male",
        {
            "train.tsv": 'path\tsentence\tgender\n1.mp3\t"Hi, he said\tmale\n2.mp3\tYes\tfemale\n'
            "3.mp3\tNo\t\n4.mp3\tYes\tmale"
        },
        "could be the label: sentence, gender",
        Choices(label_column="gender"),
    ),
    "folders that a table contradicts": Download(
        "cat/1.jpg=cat cat/2.jpg=cat dog/3.jpg=dog",
        {"labels.csv": "file,label\n1.jpg,young\n2.jpg,old\n3.jpg,old"},
        r"column label of labels.csv.*add --label-column label.*folders \(cat, dog\), use --ignore-tables",
        Choices(ignore_tables=True),
    ),
}


@pytest.mark.parametrize("wrapped", ["", "archive/v1/"])
@pytest.mark.parametrize("name", DOWNLOADS)
def test_each_file_gets_its_split_and_class_or_is_counted(tmp_path, name, wrapped):
    files, texts, doubt, choices = DOWNLOADS[name]
    answers = dict(file.partition("=")[::2] for file in files.split())
    tree(tmp_path / wrapped, " ".join(answers), texts)
    if doubt:
        with pytest.raises(InputError, match=None if wrapped else doubt):
            list_data(tmp_path)
    listing = list_data(tmp_path, choices)
    found = {path: f"{split}:{label}".removeprefix("train:") for split, label, path in entries(listing)}
    assert found == {wrapped + path: answer for path, answer in answers.items() if answer}
    counted = sum(map(int, re.findall(r"Left out (\d+)", " ".join([*listing.notes, *listing.warnings]))))
    unlabelled = sum(not answer for answer in answers.values()) - len(listing.background)
    assert unlabelled <= counted <= unlabelled + len(texts)


def test_a_folder_of_background_is_noise(tmp_path):
    listing = list_data(tree(tmp_path, "yes/1.wav no/2.wav _background_noise_/tap.wav"))
    assert listing.background == ["_background_noise_/"]


def test_a_table_finds_its_files_in_a_folder_beside_its_own(tmp_path):
    tree(tmp_path, "audio/1.wav audio/2.wav", {"meta/t.csv": "name,class\n1.wav,dog\n2.wav,rain"})
    assert list_data(tmp_path / "meta/t.csv").paths == ["../audio/1.wav", "../audio/2.wav"]
