import pytest

from regfit_core.errors import Conflict, InvalidInput, NotFound
from tests.core.store.support import create_model, delete_everything, list_leaked_state


@pytest.fixture
def versions(store):
    """The ids of houses@1, houses@2 and houses@3."""
    return [store.models.add(create_model(), "houses").id for _ in range(3)]


def test_a_model_round_trips_exactly_under_a_new_id(store):
    model = create_model()
    added = store.models.add(model)
    loaded = store.models.load(added.id)

    assert added.id != model.id
    assert loaded.document == added.document == model.document | {"id": added.id}
    assert loaded.covariance_root.tobytes() == model.covariance_root.tobytes()
    assert store.models.get_plot_data(added.id) is store.models.get_job_id(added.id) is None


def test_a_bare_name_means_prod_or_else_the_latest(store, versions):
    resolve = store.names.resolve
    assert resolve("houses") == resolve("houses@latest") == versions[2]

    store.names.set_alias("houses", "prod", 1)
    assert resolve("houses") == resolve("houses@prod") == resolve("houses@1") == versions[0]
    assert resolve("houses@latest") == versions[2]

    store.names.remove_alias("houses", "prod")
    assert resolve("houses") == versions[2]


@pytest.mark.parametrize(
    "ref", ["flats", "houses@4", "houses@0", "houses@beta", "houses@", "@1", "houses@1@1", "*", ""]
)
def test_a_reference_to_nothing_is_not_found(store, versions, ref):
    with pytest.raises(NotFound):
        store.names.resolve(ref)


def test_a_version_with_an_alias_cannot_be_deleted(store, versions):
    store.names.set_alias("houses", "canary", 2)
    for ref in ("houses@2", versions[1]):
        with pytest.raises(Conflict, match="'canary'"):
            store.models.delete(ref)

    store.names.set_alias("houses", "canary", 3)
    assert store.models.delete("houses@2") == versions[1]
    assert not store.models.exists(versions[1])


@pytest.mark.parametrize("ref", ["houses", "houses@latest", "houses@prod"])
def test_deleting_takes_no_reference_that_can_move(store, versions, ref):
    with pytest.raises(InvalidInput, match="numbered version"):
        store.models.delete(ref)


def test_version_numbers_are_never_reused(store, redis_client, versions):
    store.models.delete("houses@3")
    assert store.names.resolve("houses") == versions[1]

    delete_everything(store)
    assert list_leaked_state(redis_client) == []
    assert store.models.add(create_model(), "houses").document["version"] == 4


def test_an_alias_moves_only_from_the_expected_version(store, versions):
    assert store.names.set_alias("houses", "prod", 1, expected_version=0)["version"] == 1
    for expected in (0, 2):
        with pytest.raises(Conflict, match="points to version 1"):
            store.names.set_alias("houses", "prod", 3, expected_version=expected)
    assert store.names.set_alias("houses", "prod", 3, expected_version=1)["previous_version"] == 1


def test_an_alias_needs_a_version_and_a_name_of_its_own(store, versions):
    with pytest.raises(NotFound):
        store.names.set_alias("houses", "prod", 9)
    with pytest.raises(NotFound):
        store.names.remove_alias("houses", "prod")
    with pytest.raises(InvalidInput):
        store.names.set_alias("houses", "latest", 1)
    with pytest.raises(InvalidInput):
        store.names.remove_alias("houses", "latest")


def test_lists_show_versions_and_aliases_without_whole_documents(store, versions):
    store.names.set_alias("houses", "prod", 2)
    unnamed = store.models.add(create_model())

    assert [model["id"] for model in store.models.list_page()["items"]] == [
        unnamed.id,
        *versions[::-1],
    ]
    first = store.models.list_page(2, name="houses")
    rest = store.models.list_page(2, first["next"], name="houses")
    listed = first["items"] + rest["items"]
    assert [(each["version"], each["aliases"]) for each in listed] == [
        (3, []),
        (2, ["prod"]),
        (1, []),
    ]
    assert "theta" not in listed[0]
    assert store.names.list_page()["items"] == [
        {"name": "houses", "latest": 3, "versions": 3, "aliases": {"prod": 2}}
    ]
