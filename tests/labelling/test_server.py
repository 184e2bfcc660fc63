import json
import socket
from http.client import HTTPConnection


def test_only_the_printed_address_is_served(folder, serve):
    server = serve(folder)
    token = server.address.partition("token=")[2]

    def answer(path, method="GET", **headers):
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    assert server.address.startswith("http://127.0.0.1:") and len(token) >= 32
    assert answer(f"/?token={token}")[0] == 200
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    status, body = answer(f"/api/folder?token={token}", **tunnel)
    assert status == 200
    refused = [
        answer("/"),
        answer("/api/folder?token=wrong"),
        answer("/api/train", "POST"),
        answer(f"/?token={token}", Host="example.org"),
        answer(f"/?token={token}", Host="localhost.example.org"),
        answer(f"/api/train?token={token}", "POST", Origin="http://example.org"),
        answer(f"/api/train?token={token}", "POST", Origin="http://127.0.0.1:1"),
    ]
    assert {status for status, _ in refused} == {403}
    assert answer("/page/../routes.py")[0] == answer("/page/../api/folder")[0] == 404

    image = json.loads(body)["images"][0]["id"]
    for query in ("image=../c0.png", f"image={image}&plane=1", f"image={image}&y=x"):
        assert answer(f"/api/channel?token={token}&{query}")[0] == 400
    assert answer(f"/api/channel?token={token}&image={image}")[0] == 200
    (folder / "c0.png").rename(folder.parent / "c0.png")
    (folder / "c0.png").symlink_to(folder.parent / "c0.png")
    assert answer(f"/api/channel?token={token}&image={image}")[0] == 400
    assert not (folder / "hsb-labels").exists()


def test_a_missing_folder_and_a_busy_port_are_explained(hsb, folder):
    status, _, said = hsb("label", folder / "absent")
    assert status == 2 and "absent: is not a folder" in said
    with socket.create_server(("127.0.0.1", 0)) as busy:
        status, _, said = hsb("label", folder, "--port", busy.getsockname()[1])
    assert status == 2 and "already in use; choose another" in said
