"""The model card of any bundle, from its manifest alone. Safe to import in the web process."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from classifier.labels import LABEL_NAMES, LABELS, NORMAL, OTHER_FINDING, PNEUMONIA, RESULT_NAMES
from classifier.model_card import tables, words
from classifier.model_card.tables import TextTable, count, number, percent, ratio
from classifier.network.bundle import version_of

__all__ = ["Section", "TextTable", "against_its_start", "as_markdown", "model_card"]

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
        "tuberculosis": _tuberculosis,
        "gate": _gate,
        "segmenter": _segmenter,
        "paper": _paper,
    }
    films = manifest.get("training", {}).get("films", {})
    is_public = any(source in words.CREDITS for source in films)
    unseen = words.TWO_STEP_LIMIT if "tbx11k" in _other_diseases(manifest) else words.ONE_STEP_LIMIT
    return [
        Section("Intended use", words.INTENDED_USE),
        *_headline(results),
        _model(manifest),
        *([_adaptation(manifest["adaptation"])] if "adaptation" in manifest else []),
        *([_data(manifest)] if films else []),
        *_results(results),
        *filter(None, [against_its_start(manifest)]),
        *(section(results[name]) for name, section in optional.items() if results.get(name)),
        Section("Limits", words.LIMITS + ([unseen, *words.PUBLIC_CORPUS_LIMITS] if is_public else [])),
    ]


def against_its_start(manifest: Entries) -> Section | None:
    """Why to switch from the model that this one was tuned from."""
    results = manifest.get("results", {})
    if not (start := results.get("start")) or not results["splits"]:
        return None
    text = (
        f"This model was tuned from {start['version']}. Both were measured on the same public images, on "
        "which neither was trained. Each has its own calibration and thresholds."
    )
    table = tables.side_by_side({"This model": results, "Earlier model": start}, words.CHANGES)
    return Section(f"Against {start['version']}", [text, *_the_trade(manifest, results, start)], table)


def _the_trade(manifest: Entries, results: Entries, start: Entries) -> Iterator[str]:
    """Say in words what the model gains and loses on the sources of the realistic mix."""
    now, before = (
        {(row["source"], row["label"]): row["pneumonia"]["value"] for row in each.get("calls", [])}
        for each in (results, start)
    )
    for source in (results.get("mix") or {}).get("sources", []):
        others, pneumonia = (source, OTHER_FINDING), (source, PNEUMONIA)
        if {others, pneumonia} <= now.keys() & before.keys():
            yield (
                f"It wrongly calls {now[others]:.0%} of the other findings from {source} pneumonia, against "
                f"{before[others]:.0%} for the earlier model. It finds {now[pneumonia]:.0%} of that source's "
                f"pneumonia, against {before[pneumonia]:.0%}."
            )
    if (threshold := manifest["calibration"].get("default_threshold", 0.5)) < 0.5:
        yield (
            f"It calls pneumonia from a probability of {threshold:.1%}. The two models' probabilities are "
            "on different scales, so a threshold that was set for one does not suit the other."
        )


def as_markdown(manifest: Entries) -> str:
    blocks = [f"# Model card: {version_of(manifest)}", "Generated from the bundle by `cxrweb model_card`."]
    for section in model_card(manifest):
        blocks += [f"## {section.title}", *section.paragraphs]
        blocks += [section.table.as_markdown()] if section.table else []
    return "\n\n".join(blocks) + "\n"


def _other_diseases(manifest: Entries) -> Entries:
    return manifest.get("training", {}).get("other_diseases", {})


def _model(manifest: Entries) -> Section:
    tuned = "vgg16.safetensors" in manifest["checksums"]
    blocks = "with its last two blocks tuned" if tuned else "with ImageNet's convolutions unchanged"
    threshold = manifest["calibration"]["uncertain_below"]
    flags = f"A result is flagged uncertain if its probability is below {threshold:.0%}"
    if manifest["preprocessing"] == "lungs":
        flags += ", or if the lung outline is implausible"
    if "familiarity.safetensors" in manifest["checksums"]:
        flags += ", or if its features are far from those of every source that the model was trained on"
    margin = manifest["calibration"].get("covid19_margin", 1)
    lead = f"over {margin:g} times as likely as" if margin != 1 else "likelier than"
    default = manifest["calibration"].get("default_threshold", 0.5)
    rule = (
        f"An image is called pneumonia if both kinds together have a probability above {default:.1%}. It is "
        f"called COVID-19 if that kind alone passes the same test against no pneumonia, and is {lead} other "
        "pneumonia."
    )
    if default < 0.5:
        flags += ". So is a negative result that is close to the threshold"
    gate = (
        "A gate first holds any image that does not look like a frontal chest X-ray."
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
                    rule,
                    f"{flags}.",
                    *(f"The {part} is that of {origin}." for part, origin in borrowed.items()),
                ]
            ),
        ],
    )


def _adaptation(record: Entries) -> Section:
    text = (
        f"On {record['created']} the head and calibration of {record['parent']} were tuned on a site's own "
        f"images, for {record['epochs']} epochs. The data below are those of the model that it descends "
        "from, whose published results no longer apply."
    )
    counts = {tables.IMAGE_KINDS[label]: f"{n:,}" for label, n in record["films"].items()}
    paragraphs = [text]
    if reported := record.get("report_labels"):
        paragraphs.append(
            f"It was also trained on {reported:,} labels from radiology reports, which say only whether "
            "there is pneumonia. The table counts only the images with confirmed labels."
        )
    return Section("Adaptation", paragraphs, TextTable(list(counts), [list(counts.values())]))


def _data(manifest: Entries) -> Section:
    training = manifest["training"]
    external = manifest.get("results", {}).get("splits", {}).get("external", {}).get("by_source", {})
    films, others = training["films"], _other_diseases(manifest)
    rows = [
        [
            source if source in films or source in others else f"{source} (external)",
            *words.CREDITS.get(source, words.UNCREDITED),
            *(f"{films.get(source, {}).get(label, 0):,}" for label in LABELS),
            f"{others.get(source, 0):,}",
        ]
        for source in {**films, **others, **external}
    ]
    start = training.get("start")
    paragraphs = [
        f"Trained on {manifest['created']} on the train split of {training['data']}, which the table "
        "counts, and calibrated on val. The labels are those of each set's publishers.",
        *([f"It started from {start}, and so was also trained on that model's images."] if start else []),
        *([words.MASK_AND_GATE_CREDITS] if manifest["gate"] else []),
        words.TERMS,
    ]
    header = ["Source", "Origin", "Terms", *LABEL_NAMES.values(), "Other disease"]
    return Section("Data", paragraphs, TextTable(header, rows))


def _headline(results: Entries) -> Iterator[Section]:
    if rows := results.get("calls"):
        others = [
            f"It calls {row['pneumonia']['value']:.0%} of the {row['pneumonia']['n']:,} images with other "
            f"findings from {row['source']} pneumonia or COVID-19."
            for row in rows
            if row["label"] == OTHER_FINDING
        ]
        paragraphs = [" ".join([words.OTHER_FINDINGS, *others])] if others else []
        yield Section("Main results", [*paragraphs, words.MAIN_METHOD], tables.calls(rows))
    if mix := results.get("mix"):
        shares = mix["shares"]
        text = (
            f"The test images from {' and '.join(mix['sources'])} are weighted to resemble a hospital's: "
            f"{shares[NORMAL]:.0%} normal, {shares[OTHER_FINDING]:.0%} with other findings and "
            f"{shares[PNEUMONIA]:.0%} with pneumonia. The question is whether there is pneumonia of "
            "either kind."
        )
        figures = TextTable(["Figure", "Value"], [list(each) for each in tables.of_the_mix(mix).items()])
        yield Section("Results on a realistic mix", [text], figures)
        text = "If the probabilities are right for that mix, the last two columns agree."
        yield Section("Calibration", [text], tables.calibration(mix["calibration"]))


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
        if split == "test" and "sound_adults" in results:
            columns[tables.VERIFIED_ADULTS] = results["sound_adults"]
    method = (
        "These figures leave out the images with other findings, as the paper and the dashboard's confusion "
        f"matrix do. All figures are from the {results['engine']} engine, on images that played no part in "
        "training or calibration. A held image counts as wrong. Intervals are 95%, and allow for several "
        "images of one patient."
    )
    if "external" in splits:
        method += (
            " The test split comes from the training sources. The external split comes from other hospitals, "
            "and is the better guide."
        )
    if "sound_adults" in results:
        method += " Verified labels are those that were not mined from reports."
    yield Section("Results for the three classes", [method], tables.headline(columns))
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
        note = "A held image is entered as a missed pneumonia or, if it is normal, as a false one."
        yield Section(
            f"Confusion matrix, {split}", [note] if figures["held"] else [], tables.confusion(figures)
        )


def _stability(kept: Entries) -> Section:
    rows = [[words.CHANGES[change], percent(share)] for change, share in kept.items()]
    text = "The adults' test images were changed, at 224 pixels, in ways that should not affect the result."
    return Section("Stability", [text], TextTable(["Change", "Label kept"], rows))


def _border_control(control: Entries) -> Section:
    return Section(
        "Border-only control",
        [
            "A forest of decision trees that sees only the outer 24 of 224 pixels, and so next to no lung, "
            f"reaches {percent(control['accuracy'])} accuracy on test and a COVID-19 AUC of "
            f"{number(control['covid19_auc'], '.2f')}. An image's source alone explains that much."
        ],
    )


def _called(title: str, text: str, called: Entries) -> Section:
    rows = [
        [RESULT_NAMES.get(label, "Held"), count(share), percent(share)] for label, share in called.items()
    ]
    return Section(title, [text], TextTable(["Result", "Images", "Share"], rows))


def _other_findings(called: Entries) -> Section:
    text = (
        "These are all the held-out images with other findings, such as "
        "an effusion or a mass. Those whose labels were mined from reports may also show pneumonia."
    )
    return _called("Other diseases", text, called)


def _tuberculosis(called: Entries) -> Section:
    return _called(
        "Tuberculosis",
        "These are the test images of tuberculosis.csv. Some show subtle or healed disease.",
        called,
    )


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
    text = "The gate was trained on only synthetic photographs and documents, which are not measured here."
    return Section("Gate", [text], TextTable(["Images", "Should", "Held", "Share"], rows))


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
        "The figures are for test and external. They are given by class, because a segmenter that cut "
        "consolidation away would hide disease. Dice, and the share of the true lung that reaches VGG16, "
        "are measured only on images with a published mask."
    )
    header = ["Class", "Masks", "Dice", "Lung kept", "Median share of the image", "Implausible outline"]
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
        f"measured on its {first['n']:,} test images. In the paper's mix the normal and pneumonia images "
        "are children's and the COVID-19 images are adults', so a model can score well by telling adults "
        "from children. The last column shows how each does on "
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
