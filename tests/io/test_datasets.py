import hashlib
import http.server
import io
import threading
import zipfile

import pytest

import fastrec as fr
from fastrec.io import download

MODERN = {
    "ratings.csv": "userId,movieId,rating,timestamp\r\n1,1,4.5,964982703\r\n",
    "movies.csv": 'movieId,title,genres\r\n1,"Léon, The",A|B\r\n2,NA,(no genres listed)\r\n',
    "tags.csv": 'userId,movieId,tag,timestamp\r\n1,1,"a: b",1445714994\r\n1,2, ,1445714994\r\n',
}
LAYOUTS = {
    "ml-100k": {
        "u.data": "1\t1\t4.5\t881250949\n",
        "u.user": "1|24|M|writer|T8H1N\n",
        "u.genre": "A|0\nB|1\n\n",
        "u.item": "1|Léon, The|01-Jan-1995||url|1|1\n".encode("latin-1"),
    },
    "ml-1m": {
        "ratings.dat": "1::1::4.5::978300760\n",
        "users.dat": "1::M::24::20::01234\n",
        "movies.dat": "1::Léon, The::A|B\n".encode("latin-1"),
    },
    "ml-10m": {
        "ratings.dat": "1::1::4.5::838985046\n",
        "movies.dat": "1::Léon, The::A|B\n",
        "tags.dat": "1::1::a: b::1215184630\n",
    },
    **dict.fromkeys(["ml-20m", "ml-25m", "ml-32m", "ml-latest-small"], MODERN),
    "lastfm-2k": {
        "user_artists.dat": "userID\tartistID\tweight\r\n1\t1\t4.5\r\n",
        "artists.dat": 'id\tname\turl\r\n1\tLéon, The\tu\r\n2\t"bare quote\tu\r\n',
        "tags.dat": "tagID\ttagValue\r\n9\té\r\n4\ta: b\r\n".encode("latin-1"),
        "user_taggedartists-timestamps.dat": "userID\tartistID\ttagID\ttimestamp\r\n1\t1\t4\t1238536800000\r\n",
    },
}


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve a made-up archive on loopback, and let the test damage it on the way."""
    served = {"requests": 0}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served["requests"] += 1
            self.send_response(200 if served["body"] else 404)
            self.send_header("Content-Length", served["length"])
            self.end_headers()
            self.wfile.write(served["body"])

    def offer(name, damage=lambda body: body):
        archive, content = download.ARCHIVES[name], io.BytesIO()
        with zipfile.ZipFile(content, "w") as zipped:
            for file, text in LAYOUTS[name].items():
                zipped.writestr(file if name == "lastfm-2k" else f"{archive.folder}/{file}", text)
        checksum = archive.checksum and f"sha256:{hashlib.sha256(content.getvalue()).hexdigest()}"
        monkeypatch.setitem(download.ARCHIVES, name, archive._replace(checksum=checksum))
        served.update(body=damage(content.getvalue()), length=len(content.getvalue()))
        return served

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(download, "SERVER", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("FASTREC_DATA", raising=False)
        monkeypatch.setenv("FASTREC_CACHE", str(tmp_path))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield offer
        server.shutdown()


@pytest.mark.parametrize("name", fr.datasets.NAMES)
def test_every_layout_downloads_once(name, publish):
    served = publish(name)
    for _ in range(2):
        ratings = fr.datasets.load(name)
        assert ratings.to_frame().iloc[0, :3].tolist() == [1, 1, 4.5]
        assert ratings.item_attributes.loc[1].tolist() == ["Léon, The", ["A", "B"]][: 1 + (name != "lastfm-2k")]
    if name in ("ml-100k", "ml-1m"):
        assert ratings.user_attributes.loc[1].tolist()[:3] == [24, "M", "writer"]
    else:
        assert fr.datasets.load_tags(name).tags.tolist() == ["a: b"]
    assert served["requests"] == 1


@pytest.mark.parametrize("name", ["ml-32m", "ml-latest-small"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[:200], lambda b: b.replace(b"4.5", b"1.5"), lambda b: b""], ids=["cut", "altered", "absent"]
)
def test_a_bad_download_leaves_nothing(name, damage, publish, tmp_path):
    publish(name, damage)
    with pytest.raises(OSError, match=f"folder {name}, and set FASTREC_DATA"):
        fr.datasets.load(name)
    assert not list(tmp_path.iterdir())
    publish(name)
    assert len(fr.datasets.load(name)) == 1


def test_an_unknown_name():
    with pytest.raises(ValueError, match="Did you mean 'ml-100k'"):
        fr.datasets.load("ml100k")
