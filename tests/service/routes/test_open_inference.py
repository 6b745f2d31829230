"""The Open Inference Protocol, through the real clients."""

import asyncio
import json

import kserve
import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.service.http_helpers import import_model

POINTS = np.array([[0.6, 0.0], [0.0, 0.6], [0.25, -0.125]])


@pytest.fixture
def server(stack):
    with triton.InferenceServerClient(f"127.0.0.1:{stack.port}") as connected:
        yield connected


def build_tensor(name, values, binary=True):
    result = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return result.set_data_from_numpy(values, binary_data=binary)


def predict_on_v1(stack, model, x):
    return stack.http.post(f"/v1/models/{model['id']}/predict", json={"x": x}).json()


def test_tritonclient_reads_health_and_metadata(stack, server, model_export, name):
    import_model(stack, model_export, name)
    import_model(stack, model_export, name)

    assert server.is_server_live()
    assert server.is_server_ready()
    assert "binary_tensor_data" in server.get_server_metadata()["extensions"]
    assert server.is_model_ready(name, "2")
    assert not server.is_model_ready(name, "3")
    assert server.get_model_metadata(name) == {
        "name": name,
        "platform": "regfit",
        "versions": ["1", "2"],
        "inputs": [{"name": "x", "datatype": "FP64", "shape": [-1, 2]}],
        "outputs": [{"name": "predictions", "datatype": "FP64", "shape": [-1]}],
    }


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_gets_the_same_scores_as_v1(stack, server, binary_model, binary):
    result = server.infer(binary_model["id"], [build_tensor("x", POINTS, binary)], request_id="r1")

    expected = predict_on_v1(stack, binary_model, POINTS.tolist())
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]
    assert result.as_numpy("predictions").astype(str).tolist() == expected["predictions"]
    assert result.get_response()["id"] == "r1"
    assert result.get_response()["parameters"] == {
        "model_id": binary_model["id"],
        "positive": "outside",
    }


def test_a_version_returns_its_id_and_the_requested_outputs(stack, server, model_export, name):
    first = import_model(stack, model_export, name)
    import_model(stack, model_export, name)
    inputs = [
        build_tensor("b", np.array([2], np.int32)),
        build_tensor("a", np.array([[1]], np.float32)),
    ]
    requested = [triton.InferRequestedOutput("upper"), triton.InferRequestedOutput("lower", False)]

    result = server.infer(name, inputs, "1", requested, parameters={"interval": 0.999})

    response = result.get_response()
    assert (response["model_version"], response["parameters"]["model_id"]) == ("1", first["id"])
    assert ["data" in output for output in response["outputs"]] == [False, True]
    assert 20.9 < result.as_numpy("lower")[0] < 21 < result.as_numpy("upper")[0] < 21.1


def test_named_tensors_carry_categories_and_get_warnings(stack, server, multiclass_model):
    x = {"colour": ["grün", "pink"], "size": [2.0, 28.0]}
    inputs = [
        build_tensor("colour", np.array(x["colour"], object)),
        build_tensor("size", np.array(x["size"])),
    ]

    result = server.infer(multiclass_model["id"], inputs)

    expected = predict_on_v1(stack, multiclass_model, x)
    assert result.as_numpy("predictions").tolist() == [7, 9]
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]
    warnings = json.loads(result.get_response()["parameters"]["warnings"])
    assert warnings == expected["warnings"] != []


def test_tritonclient_gets_the_servers_message(server, binary_model):
    with pytest.raises(InferenceServerException, match=r"shape \[rows, 2\]"):
        server.infer(binary_model["id"], [build_tensor("x", np.ones((1, 3)))])


@pytest.mark.parametrize("binary_outputs", [False, True])
def test_kserves_client_works_with_its_default_encoding(stack, binary_model, binary_outputs):
    x = kserve.InferInput("x", [3, 2], "FP64")
    x.set_data_from_numpy(POINTS)
    parameters = {"binary_data_output": True} if binary_outputs else None
    request = kserve.InferRequest(binary_model["id"], [x], parameters=parameters)

    async def run_inference():
        async with kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")) as rest:
            assert await rest.is_server_live(stack.url)
            assert await rest.is_server_ready(stack.url)
            assert await rest.is_model_ready(stack.url, binary_model["id"])
            return await rest.infer(stack.url, request, binary_model["id"])

    response = asyncio.run(run_inference())

    expected = predict_on_v1(stack, binary_model, POINTS.tolist())
    assert response.get_output_by_name("probabilities").data == expected["probabilities"]
    assert response.get_output_by_name("predictions").data == expected["predictions"]


def build_input(name="x", shape=(1, 2), datatype="FP64", **rest):
    return {"name": name, "shape": shape, "datatype": datatype, **rest}


def build_binary_input(size, **rest):
    return build_input(parameters={"binary_data_size": size}, **rest)


@pytest.mark.parametrize(
    ("request_", "appended", "expected_text"),
    [
        ({}, b"", "'inputs'"),
        ({"inputs": [build_input(data=[1])]}, b"", "1 values"),
        ({"inputs": [build_input(shape=[2, 2], data=[[1], [2, 3, 4]])]}, b"", "shape"),
        ({"inputs": [build_input(shape=[-1, 2], data=[])]}, b"", "shape"),
        ({"inputs": [build_input(datatype="FP128", data=[1, 2])]}, b"", "datatype"),
        ({"inputs": [build_input(data=[1, 2])] * 2}, b"", "twice"),
        ({"inputs": [build_input("a", [1], data=[1])]}, b"", "b"),
        (
            {
                "inputs": [
                    build_binary_input(8, name="a", shape=[1]),
                    build_binary_input(16, name="b", shape=[2]),
                ]
            },
            bytes(24),
            "rows",
        ),
        ({"inputs": [build_binary_input(16)]}, bytes(8), "binary_data_size"),
        ({"inputs": [build_binary_input(8)]}, bytes(8), "take 16"),
        ({"inputs": [build_binary_input(16)]}, bytes(17), "1 bytes"),
        ({"inputs": [build_binary_input(16)]}, np.array([np.inf, 1]).tobytes(), "finite"),
        ({"inputs": [build_binary_input(2, datatype="BOOL")]}, b"\1\0", "true"),
        ({"inputs": [build_binary_input(5, datatype="BYTES")]}, b"\xff\0\0\0a", "UTF-8"),
        ({"inputs": [build_binary_input(0, shape=[10**9, 2])]}, b"", "REGFIT_MAX_CELLS"),
        ({"inputs": [build_input(data=[1, 2])], "outputs": [{"name": "y"}]}, b"", "predictions"),
        (
            {"inputs": [build_input(data=[1, 2])], "parameters": {"intervall": 0.9}},
            b"",
            '"interval"',
        ),
        ({"inputs": [build_input(data=[1, 2])], "parameters": {"interval": True}}, b"", "number"),
    ],
)
def test_a_bad_request_gets_the_protocols_error(
    stack, linear_model, request_, appended, expected_text
):
    head = json.dumps(request_).encode()

    response = stack.http.post(
        f"/v2/models/{linear_model['id']}/infer",
        content=head + appended,
        headers={"Inference-Header-Content-Length": str(len(head))},
    )

    assert response.status_code == (413 if expected_text == "REGFIT_MAX_CELLS" else 422)
    assert expected_text in response.json()["error"]
