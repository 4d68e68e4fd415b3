"""Properties of the function that decides which images show the same person."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from classifier.services.cases.grouping import Image, people_in


def few(*values):
    return st.sampled_from(["", *values])


def images(decisions):
    """Return a strategy for images with very few distinct values, so that most have something in common."""
    facts = st.fixed_dictionaries(
        {
            "patient_id": st.sampled_from(["p1", "p1", "p1", "p2", ""]),
            "issuer": few("a", "b"),
            "birth": few("1961", "1988"),
            "site": few("north", "south"),
            "study_uid": few("2.25.1", "2.25.2"),
            "demographics": st.tuples(st.sampled_from([None, "F", "M"]), st.sampled_from([None, 40])),
            "decision": st.sampled_from(decisions),
        }
    )
    drawn = st.lists(facts, min_size=2, max_size=7)
    return drawn.map(lambda all_facts: [Image(key, **each) for key, each in enumerate(all_facts)])


UNDECIDED, ANY = images([None]), images([None, None, None, 1, 2])
thoroughly = settings(max_examples=300)


def partition(images):
    return sorted((sorted(each.key for each in p.images), p.is_unclear) for p in people_in(images))


def are_strangers(one, other):
    if one.patient_id != other.patient_id:
        return True
    if one.issuer and other.issuer:
        return one.issuer != other.issuer
    return bool(one.birth and other.birth and one.birth != other.birth)


@thoroughly
@given(ANY, st.data())
def test_any_order_gives_the_same_people(images, data):
    assert partition(data.draw(st.permutations(images))) == partition(images)


@thoroughly
@given(ANY)
def test_each_image_is_one_persons_and_only_a_decision_joins_strangers(images):
    people = people_in(images)

    assert sorted(each.key for person in people for each in person.images) == [each.key for each in images]
    for person in people:
        decisions = {each.decision for each in person.images} - {None}
        if decisions:
            (decision,) = decisions
            assert {each for each in images if each.decision == decision} <= set(person.images)
        else:
            assert not any(are_strangers(*pair) for pair in combinations(person.images, 2))


@thoroughly
@given(UNDECIDED)
def test_images_with_one_id_and_one_issuer_are_one_persons(images):
    person_of = {each: person for person in people_in(images) for each in person.images}

    for one, other in combinations(images, 2):
        if one.patient_id and one.issuer and (one.patient_id, one.issuer) == (other.patient_id, other.issuer):
            assert person_of[one] is person_of[other]
