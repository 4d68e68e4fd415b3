"""The model card of any bundle, from its manifest alone. Safe to import in the web process."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from classifier.labels import LABEL_NAMES, LABELS, RESULT_NAMES
from classifier.model_card import tables, words
from classifier.model_card.tables import TextTable, count, number, percent, ratio
from classifier.network.bundle import version_of

__all__ = ["Section", "TextTable", "as_markdown", "model_card"]

Entries = Mapping[str, Any]


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: list[str]
    table: TextTable | None = None


def model_card(manifest: Entries) -> list[Section]:
    """A section is left out if the bundle records nothing for it."""
    results = manifest.get("results", {})
    optional = {
        "stability": _stability,
        "border_control": _border_control,
        "other_findings": _other_findings,
        "gate": _gate,
        "segmenter": _segmenter,
        "paper": _paper,
    }
    films = manifest.get("training", {}).get("films", {})
    is_public = any(source in words.CREDITS for source in films)
    return [
        Section("Intended use", words.INTENDED_USE),
        _model(manifest),
        *([_adaptation(manifest["adaptation"])] if "adaptation" in manifest else []),
        *([_data(manifest)] if films else []),
        *_results(results),
        *(section(results[name]) for name, section in optional.items() if results.get(name)),
        Section("Limits", words.LIMITS + (words.PUBLIC_CORPUS_LIMITS if is_public else [])),
    ]


def as_markdown(manifest: Entries) -> str:
    blocks = [f"# Model card: {version_of(manifest)}", "Generated from the bundle by `cxrweb model_card`."]
    for section in model_card(manifest):
        blocks += [f"## {section.title}", *section.paragraphs]
        blocks += [section.table.as_markdown()] if section.table else []
    return "\n\n".join(blocks) + "\n"


def _model(manifest: Entries) -> Section:
    tuned = "vgg16.safetensors" in manifest["checksums"]
    blocks = "with its last two blocks tuned" if tuned else "with ImageNet's convolutions unchanged"
    threshold = manifest["calibration"]["uncertain_below"]
    flags = f"A result is flagged uncertain if its probability is below {threshold:.0%}"
    if manifest["preprocessing"] == "lungs":
        flags += ", or if the lung outline is implausible"
    gate = (
        "A gate first holds what seems to be no frontal chest film."
        if manifest["gate"]
        else "This model has no gate: it labels any picture, whatever it shows."
    )
    borrowed = manifest.get("training", {}).get("borrowed", {})
    return Section(
        "Model",
        [
            f"Version {version_of(manifest)} is VGG16 {blocks}, and dense layers of 256, 128 and 3 units. "
            + words.INPUTS[manifest["preprocessing"]],
            " ".join(
                [
                    gate,
                    f"{flags}.",
                    *(f"The {part} is that of {origin}." for part, origin in borrowed.items()),
                ]
            ),
        ],
    )


def _adaptation(record: Entries) -> Section:
    text = (
        f"On {record['created']} the head and calibration of {record['parent']} were tuned on a site's own "
        f"films, for {record['epochs']} epochs. The data below are those of the model that it descends from, "
        "whose published results no longer apply."
    )
    counts = [f"{record['films'][label]:,}" for label in LABELS]
    return Section("Adaptation", [text], TextTable(list(LABEL_NAMES.values()), [counts]))


def _data(manifest: Entries) -> Section:
    training = manifest["training"]
    rows = [
        [source, *words.CREDITS.get(source, words.UNCREDITED), *(f"{films[label]:,}" for label in LABELS)]
        for source, films in training["films"].items()
    ]
    external = manifest.get("results", {}).get("splits", {}).get("external", {}).get("by_source", {})
    rows += [
        [f"{source} (external)", *words.CREDITS.get(source, words.UNCREDITED), "0", "0", "0"]
        for source in external
        if source not in training["films"]
    ]
    paragraphs = [
        f"Trained on {manifest['created']} on the train split of {training['data']}, which the table "
        f"counts, and calibrated on the {training['val_films']:,} films of val. The labels are those of "
        "each set's publishers.",
        *([words.SCOUT_CREDITS] if manifest["gate"] else []),
        words.TERMS,
    ]
    return Section("Data", paragraphs, TextTable(["Source", "Origin", "Terms", *LABEL_NAMES.values()], rows))


def _results(results: Entries) -> Iterator[Section]:
    splits = results.get("splits")
    if not splits:
        yield Section(
            "Results", ["This bundle records no results. Measure it on patients whom it has not seen."]
        )
        return
    columns = {}
    for split, figures in splits.items():
        columns[split] = figures
        if "adult" in figures["by_age_group"] and len(figures["by_age_group"]) > 1:
            columns[f"{split}, adults"] = figures["by_age_group"]["adult"]
    method = (
        f"Measured on the {results['engine']} engine, on films that played no part in training or "
        "calibration. A held film counts as wrong. Intervals are 95%, and allow for several films of one "
        "patient."
    )
    if "external" in splits:
        method += (
            " test comes from the training sources; external, from other hospitals, is the better guide."
        )
    yield Section("Results", [method], tables.headline(columns))
    groups = {
        f"{split}: {name}": group
        for split, figures in splits.items()
        for key in ("by_source", "by_age_group")
        if len(figures[key]) > 1
        for name, group in figures[key].items()
    }
    if groups:
        note = "Pooled figures flatter a model when its sources differ in their classes."
        yield Section("Results by source and age group", [note], tables.groups(groups))
    for split, figures in splits.items():
        note = "A held film is entered as a missed pneumonia or, if it is normal, as a false one."
        yield Section(
            f"Confusion matrix, {split}", [note] if figures["held"] else [], tables.confusion(figures)
        )


def _stability(kept: Entries) -> Section:
    rows = [[words.CHANGES[change], percent(share)] for change, share in kept.items()]
    text = "Films of test, without the children's, changed at 224 pixels in ways that should not matter."
    return Section("Stability", [text], TextTable(["Change", "Label kept"], rows))


def _border_control(control: Entries) -> Section:
    return Section(
        "Border-only control",
        [
            "A forest of decision trees that sees only the outer 24 of 224 pixels, and so next to no lung, "
            f"reaches {percent(control['accuracy'])} accuracy on test and a COVID-19 AUC of "
            f"{number(control['covid19_auc'], '.2f')}. That much can be had from where a film came from."
        ],
    )


def _other_findings(called: Entries) -> Section:
    rows = [
        [RESULT_NAMES.get(label, "Held"), count(share), percent(share)] for label, share in called.items()
    ]
    text = (
        "What the model says of the test films of other_findings.csv: chests with another disease, such as "
        "an effusion or a mass. No label is right for them."
    )
    return Section("Other diseases", [text], TextTable(["Result", "Films", "Share"], rows))


def _gate(held: Entries) -> Section:
    names = words.SHOULD_PASS | words.SHOULD_STOP
    rows = [
        [
            names.get(group, group),
            "pass" if group in words.SHOULD_PASS else "be held",
            count(share),
            percent(share),
        ]
        for group, share in held.items()
    ]
    text = "Photographs and documents were learnt from synthetic pictures only, and are not measured here."
    return Section("Gate", [text], TextTable(["Films", "Should", "Held", "Share"], rows))


def _segmenter(classes: Entries) -> Section:
    rows = [
        [
            LABEL_NAMES[label],
            f"{each['masks']:,}",
            number(each["dice"]),
            number(each["lung_kept"], ".1%"),
            number(each["median_area"], ".1%"),
            percent(each["implausible"]),
        ]
        for label, each in classes.items()
    ]
    text = (
        "By class, on test and external, since a segmenter that cut consolidation away would hide disease. "
        "Dice, and the share of the true lung that reaches VGG16, need a published mask."
    )
    header = ["Class", "Masks", "Dice", "Lung kept", "Median share of the film", "Implausible outline"]
    return Section("Lung outlines", [text], TextTable(header, rows))


def _paper(recipes: Entries) -> Section:
    rows = [
        [
            f"{title} ({recipe})",
            published,
            percent(recipes[recipe]["accuracy"]),
            ratio(recipes[recipe]["kappa"]),
            percent(recipes[recipe]["covid19"]["sensitivity"]),
            percent(recipes[recipe]["healthy_adults_called_covid19"]),
        ]
        for recipe, (title, published) in words.PAPER_RESULTS.items()
        if recipe in recipes
    ]
    first = next(iter(recipes.values()))
    text = (
        f"These are other models: the recipes of Heidari et al. 2020, trained on {first['data']} and "
        f"measured on its {first['n']:,} test films. In the paper's mix the normal and pneumonia films are "
        "children's and the COVID-19 films are adults', so a model can score well by telling adults from "
        "children. The last column shows what each makes of "
        f"{first['healthy_adults_called_covid19']['n']:,} healthy adults."
    )
    header = [
        "Variant",
        "Paper's accuracy, kappa",
        "Accuracy",
        "Kappa",
        "COVID-19 sensitivity",
        "Healthy adults called COVID-19",
    ]
    return Section("The paper, reproduced", [text], TextTable(header, rows))
