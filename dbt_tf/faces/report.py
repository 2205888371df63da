"""What the report of the preset `faces` says."""

from dbt_tf.faces.gallery import Status
from dbt_tf.reporting.paired import Verdict
from dbt_tf.reporting.scores import report_data_of
from dbt_tf.runs.trained import Trained

NAMED, REFUSED = "gallery/named_by_other_photos", "noise/false_faces_refused"

# The titles of its pictures.
ALIKE = "People who seem to be one, in pairs, with their mean similarity"
NEAREST_NOISE = "The noise that looks most like a face. Take out any photo of a person"
ENROLLED = "Enrolled faces, as the network sees them"
SECTIONS = {
    Status.SOMEONE_ELSE: "Photos that seem to be of someone else, and are left out",
    Status.DOUBTFUL: "Enrolled, though no other photo shows that this is the right face",
}
ORDER = [*SECTIONS.values(), ALIKE, ENROLLED, NEAREST_NOISE]


def verdict_on_people(run: Trained) -> Verdict:
    data = report_data_of(run)
    people = "1 person" if data.counts["classes"] == 1 else f"{data.counts['classes']:,} people"
    headline = f"It knows {people}, from {data.counts['examples']:,} photo(s)"
    sentences = list(data.notes)
    if named := run.scores.get(NAMED):
        sentences.append(
            f"Of the photos of people who have several, the others name {named.value:.1%} rightly."
        )
    if refused := run.scores.get(REFUSED):
        sentences.append(
            f"Its gate, DBT's head, refused {refused.value:.1%} of the false faces in the noise, each time "
            "fitted without that photo. A refused face gets no name."
        )
    elif run.recipe.detects and "noise" not in run.description.fingerprints:
        sentences.append(
            "Its gate is the head that comes with the network, which refuses most animals. A refused face "
            "gets no name. --noise teaches it what else your photos hold."
        )
    elif run.recipe.detects:
        sentences.append("The noise had no false face to test its gate on. Add photos of animals.")
    else:
        sentences.append("It has no gate, so an animal gets a row, as unknown. --noise gives it one.")
    sentences.append(
        "Next: look through the faces below. To add or remove a person, change the folder and run the same "
        "command again. This page and the run's folder hold biometric data."
    )
    pictures = [(title, data.pictures[title]) for title in ORDER if title in data.pictures]
    return Verdict(headline, sentences, pictures)
