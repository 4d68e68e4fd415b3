"""The sections of a model card, built from a bundle's manifest. Safe to import in the web process."""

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
    """Return the sections of a bundle's model card, omitting those for which it records no data."""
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
    """Return a section that compares this model with the one it was tuned from, or None if there is none."""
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
    """Yield sentences that compare the two models' false positives, sensitivity and thresholds."""
    now, before = (
        {(row["source"], row["label"]): row["pneumonia"]["value"] for row in each.get("calls", [])}
        for each in (results, start)
    )
    for source in (results.get("mix") or {}).get("sources", []):
        others, pneumonia = (source, OTHER_FINDING), (source, PNEUMONIA)
        if {others, pneumonia} <= now.keys() & before.keys():
            yield (
                f"It wrongly reports pneumonia on {now[others]:.0%} of the images with other findings from "
                f"{source}, compared with {before[others]:.0%} for the earlier model. It detects "
                f"{now[pneumonia]:.0%} of that source's pneumonia, compared with {before[pneumonia]:.0%}."
            )
    if (threshold := manifest["calibration"].get("default_threshold", 0.5)) < 0.5:
        yield (
            f"It reports pneumonia when the probability is above {threshold:.1%}. The two models' "
            "probabilities are on different scales, so a threshold that was set for one does not suit the "
            "other."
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
    flags = f"A result is flagged as uncertain if its probability is below {threshold:.0%}"
    if manifest["preprocessing"] == "lungs":
        flags += ", or if the lung outline is implausible"
    if "familiarity.safetensors" in manifest["checksums"]:
        flags += ", or if the image's features differ greatly from those of every training source"
    margin = manifest["calibration"].get("covid19_margin", 1)
    lead = f"over {margin:g} times as likely as" if margin != 1 else "likelier than"
    default = manifest["calibration"].get("default_threshold", 0.5)
    rule = (
        "The model reports pneumonia if the probabilities of COVID-19 and other pneumonia add up to more "
        f"than {default:.1%}. It reports the type as COVID-19 if two more conditions hold: COVID-19 would "
        f"pass the same threshold if other pneumonia were ruled out, and COVID-19 is {lead} other pneumonia."
    )
    if default < 0.5:
        flags += ". A negative result that is close to the threshold is also flagged"
    gate = (
        "A small network, the gate, first checks each image. If the image does not look like a frontal "
        "chest X-ray, it is held: it gets no result unless a user releases it."
        if manifest["gate"]
        else (
            "This model has no gate to check that an image is a chest X-ray, so it gives a result for any "
            "image."
        )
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
                    *(f"The {part} was copied from model {origin}." for part, origin in borrowed.items()),
                ]
            ),
        ],
    )


def _adaptation(record: Entries) -> Section:
    text = (
        f"On {record['created']} the head and calibration of {record['parent']} were tuned on a site's own "
        f"images, for {record['epochs']} epochs. The Data section describes the original model's training "
        "data. That model's published results do not apply to this one."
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
        f"The model was trained on {manifest['created']} on the train split of {training['data']}, and "
        "calibrated on the validation split. The table counts the training images. The labels come from "
        "each data set's publishers.",
        *(
            [f"The model started from {start}, so it was also trained on that model's images."]
            if start
            else []
        ),
        *([words.MASK_AND_GATE_CREDITS] if manifest["gate"] else []),
        words.TERMS,
    ]
    header = ["Source", "Origin", "Terms", *LABEL_NAMES.values(), "Other disease"]
    return Section("Data", paragraphs, TextTable(header, rows))


def _headline(results: Entries) -> Iterator[Section]:
    if rows := results.get("calls"):
        others = [
            f"The model reports pneumonia or COVID-19 on {row['pneumonia']['value']:.0%} of the "
            f"{row['pneumonia']['n']:,} images with other findings from {row['source']}."
            for row in rows
            if row["label"] == OTHER_FINDING
        ]
        paragraphs = [" ".join([words.OTHER_FINDINGS, *others])] if others else []
        yield Section("Main results", [*paragraphs, words.MAIN_METHOD], tables.calls(rows))
    if mix := results.get("mix"):
        shares = mix["shares"]
        text = (
            f"The test images from {' and '.join(mix['sources'])} are weighted to resemble a hospital's "
            f"case mix: {shares[NORMAL]:.0%} normal, {shares[OTHER_FINDING]:.0%} with other findings and "
            f"{shares[PNEUMONIA]:.0%} with pneumonia. The figures measure how well the model detects "
            "pneumonia of either type."
        )
        figures = TextTable(["Figure", "Value"], [list(each) for each in tables.of_the_mix(mix).items()])
        yield Section("Results on a realistic mix", [text], figures)
        text = (
            "This table groups the images of the realistic mix by their predicted probability of "
            "pneumonia. For a well-calibrated model, the last two columns agree."
        )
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
        "These figures leave out the images with other findings, as Heidari et al. 2020 and the "
        f"dashboard's confusion matrix do. All figures were measured with the {results['engine']} inference "
        "engine, on images that were not used for training or calibration. An image that was held without "
        "a result counts as wrong. The ranges are 95% confidence intervals, which allow for one patient "
        "having several images."
    )
    if "external" in splits:
        method += (
            " The test split comes from the same sources as the training images. The external split comes "
            "from other hospitals, so it is the better guide to performance at yours."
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
        note = (
            "If the sources differ in which classes they contain, pooled figures make a model look better "
            "than it is. This table shows each source and age group separately."
        )
        yield Section("Results by source and age group", [note], tables.groups(groups))
    for split, figures in splits.items():
        note = (
            "An image that was held without a result is counted as a missed pneumonia if it shows "
            "pneumonia, and as a false pneumonia result if it is normal."
        )
        yield Section(
            f"Confusion matrix, {split}", [note] if figures["held"] else [], tables.confusion(figures)
        )


def _stability(kept: Entries) -> Section:
    rows = [[words.CHANGES[change], percent(share)] for change, share in kept.items()]
    text = (
        "Each adult test image was altered, at 224 pixels, in ways that should not affect the result. The "
        "table shows how often the model gave the same label afterwards."
    )
    return Section("Stability", [text], TextTable(["Change", "Label kept"], rows))


def _border_control(control: Entries) -> Section:
    return Section(
        "Border-only control",
        [
            "This control estimates how much can be predicted from an image's source alone, without "
            "looking at the lungs. A forest of decision trees was given only the outer 24 pixels of each "
            f"224-pixel image, which show almost no lung. It reaches {percent(control['accuracy'])} "
            f"accuracy on the test split, and a COVID-19 AUC of {number(control['covid19_auc'], '.2f')}."
        ],
    )


def _called(title: str, text: str, called: Entries) -> Section:
    rows = [
        [RESULT_NAMES.get(label, "Held"), count(share), percent(share)] for label, share in called.items()
    ]
    return Section(title, [text], TextTable(["Result", "Images", "Share"], rows))


def _other_findings(called: Entries) -> Section:
    text = (
        "The table shows the model's results on all the held-out images with other findings, such as an "
        "effusion or a mass. Those whose labels were mined from reports may also show pneumonia."
    )
    return _called("Other diseases", text, called)


def _tuberculosis(called: Entries) -> Section:
    return _called(
        "Tuberculosis",
        "The table shows the model's results on the test images in tuberculosis.csv. Some of them show "
        "subtle or healed disease.",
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
    text = (
        "The table shows how often the gate holds each type of image. It should pass frontal chest X-rays "
        "and hold everything else. It was trained to hold photographs and documents using only synthetic "
        "examples, and its performance on those is not measured here."
    )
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
        "The table measures the lung segmenter on the test and external splits. It is divided by class, "
        "because a segmenter that excluded consolidation would hide disease. Dice is the overlap with the "
        "true lungs, and Lung kept is the share of the true lungs that reaches VGG16. Both are measured "
        "only on images with a published mask."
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
        "This section is about other models, and not the one described above. They follow Heidari et "
        f"al. 2020, and were trained on {first['data']} and measured on its {first['n']:,} test images. In "
        "the paper's data, the normal and pneumonia images are of children and the COVID-19 images are of "
        "adults, so a model can score well just by telling adults from children. The last column shows how "
        f"often each model reports COVID-19 for {first['healthy_adults_called_covid19']['n']:,} healthy "
        "adults."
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
