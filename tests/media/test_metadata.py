"""What files say of themselves. ExifTool writes the fields."""

import io
import json
import struct
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin
from tagged import box, photo, xmp_packet

from veilcap.media.metadata import Metadata, from_tags, from_xmp, read_metadata
from veilcap.media.metadata.dates import date_in_name, parse_date
from veilcap.media.metadata.places import Position, parse_iso_6709, place_at
from veilcap.storage.sources import DecodedSource, Source

WHEN, SYDNEY = "1998-04-05T06:07:08", "Sydney, New South Wales, Australia"
WORDS = Metadata(description="Łódź", title="Quay", keywords=("boat", "été"), taken=WHEN)
FIELDS = {
    "XMP": (
        "XMP-dc:Description=Łódź|XMP-dc:Title=Quay|XMP-dc:Subject=boat|XMP-dc:Subject=été"
        f"|XMP-photoshop:DateCreated={WHEN}+02:00|XMP:GPSLatitude=-33.857|XMP:GPSLongitude=151.215"
    ),
    "EXIF": (
        f"EXIF:ImageDescription=Łódź|XPTitle=Quay|XPKeywords=boat;été|EXIF:DateTimeOriginal={WHEN}"
        "|GPS:GPSLatitude=33.857|GPS:GPSLatitudeRef=S|GPS:GPSLongitude=151.215|GPS:GPSLongitudeRef=E"
    ),
    "IPTC": (
        "IPTC:CodedCharacterSet=UTF8|IPTC:Caption-Abstract=Łódź|IPTC:ObjectName=Quay"
        "|IPTC:Keywords=boat|IPTC:Keywords=été|IPTC:DateCreated=1998:04:05|IPTC:TimeCreated=06:07:08"
        "|IPTC:City=Sydney|IPTC:Province-State=New South Wales"
        "|IPTC:Country-PrimaryLocationName=Australia"
    ),
}
CASES = [(x, "XMP") for x in ("gif", "pdf", "jpg", "png", "tif", "heic", "avif", "jxl", "webp")]
CASES += [(x, "EXIF") for x in ("jpg", "png", "dng", "heic", "avif", "jxl", "webp", "jp2")]
CASES += [(x, "IPTC") for x in ("jpg", "png", "tif")]


def read(data):
    return read_metadata(Source.holding("a", data))


def saved(kind="JPEG", exif=None, **options):
    tags = Image.Exif()
    tags.get_ifd(ExifTags.IFD.Exif).update(exif or {})
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), kind, exif=tags, **options)
    return file.getvalue()


@pytest.mark.parametrize(("suffix", "kind"), CASES)
def test_each_kind_of_field_in_each_format_and_when_damaged(tmp_path, suffix, kind):
    data = photo(tmp_path, suffix, FIELDS[kind].split("|"))
    found = read(data)
    assert found.to_json() == WORDS.to_json() | {"place": SYDNEY}
    assert Metadata.from_json(json.loads(json.dumps(found.to_json()))) == found

    random, results = np.random.default_rng(0), set()
    for _ in range(30):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[random.integers(0, min(len(data), 4000), 6)] = random.integers(0, 256, 6)
        results |= {read(damaged.tobytes()), read(data[: random.integers(len(data))])}
    assert results - {found}  # the damage has reached the metadata


def test_a_pdfs_own_information_counts_and_not_that_of_its_pictures():
    about = {"subject": "Łódź", "title": "Quay", "keywords": "boat, été"}
    data = saved("PDF", creationDate="D:19980405060708+02'00'", **about)
    data += b"\n%" + xmp_packet("<dc:title>A picture on the page</dc:title>")
    assert read(data).to_json() == WORDS.to_json() | {"date_kind": "digitized"}


def test_raw_files_that_keep_their_metadata_elsewhere():
    jpeg = saved(exif={36867: WHEN})
    tiff = jpeg[jpeg.index(b"Exif\0\0") + 6 :]
    fuji = b"FUJIFILMCCD-RAW".ljust(84) + struct.pack(">II", 92, len(jpeg)) + jpeg
    panasonic = b"IIU\0" + struct.pack("<IHHHIII", 8, 1, 0x2E, 7, len(jpeg), 26, 0) + jpeg
    minolta = b"\0MRM" + struct.pack(">I4sI", len(tiff) + 8, b"\0TTW", len(tiff)) + tiff
    seconds = int(datetime.fromisoformat(WHEN).replace(tzinfo=UTC).timestamp())
    canon = b"II\x0e\0\0\0HEAPCCDR" + struct.pack("<IHHIII", seconds, 1, 0x180E, 4, 0, 4)
    assert [read(x).taken for x in (fuji, panasonic, minolta, canon)] == [WHEN] * 4


def test_cameras_that_keep_their_clocks_outside_exif():
    def with_segment(marker, content):
        return saved(extra=struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content)

    seconds = int(datetime.fromisoformat(WHEN).replace(tzinfo=UTC).timestamp())
    assert read(with_segment(0xEC, b"[picture info]\r\nTimeDate=%d\r\n" % seconds)).taken == WHEN
    assert read(with_segment(0xE1, b"QVCI".ljust(0x4D) + b"1998.04.05.06.07.08")).taken == WHEN
    records = struct.pack(">24xIIH10xI16x", 32, 1, 0x20, 64)
    records += struct.pack("<H898xI4xh", 2, seconds + 7200, 120)
    assert read(with_segment(0xE1, b"FLIR\0\1\0\0" + records)).taken == WHEN
    note = b"\x01\xf1".ljust(22, b"\0") + struct.pack("<6H", 8, 7, 6, 4, 5, 1998)
    assert read(saved(exif={37500: note})).taken == WHEN


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "JXL"])
def test_a_huge_file_is_not_read_whole(kind):
    """Two gigabytes of pixels come between its start and its end."""
    tiff, gap = saved(exif={36867: WHEN}).partition(b"Exif\0\0")[2], 2**31 - 1
    start, end = {
        "JPEG": (saved(exif={36867: WHEN}), b""),
        "PNG": (
            b"\x89PNG\r\n\x1a\n" + struct.pack(">I4s", gap, b"IDAT"),
            struct.pack(">II4s", 0, len(tiff), b"eXIf") + tiff,
        ),
        "JXL": (
            box(b"JXL ", b"\r\n\x87\n") + struct.pack(">I4s", gap + 8, b"jxlc"),
            box(b"Exif", bytes(4) + tiff),
        ),
    }[kind]
    counts = []

    def read_range(at, count):
        counts.append(count)
        return (start[at:] if at < gap else end[at - gap - len(start) :])[:count].ljust(
            count, b"\0"
        )

    length = len(start) + gap + len(end)
    source = DecodedSource("a", None, decoded_length=length, decode_range=read_range)
    assert read_metadata(source).taken == WHEN
    assert sum(counts) < 2**20


def test_the_date_taken_outranks_the_date_scanned_and_that_the_last_change():
    created = xmp_packet("<photoshop:DateCreated>1975-06</photoshop:DateCreated>")
    changed = xmp_packet("<xmp:ModifyDate>2024-01-01</xmp:ModifyDate>")
    assert read(saved(exif={36868: WHEN}, xmp=created)).taken == "1975-06"
    assert read(saved(exif={36868: WHEN, 36867: "0000:00:00 00:00:00"}, xmp=changed)).taken == WHEN
    day = "<photoshop:DateCreated>1998-04-05</photoshop:DateCreated>"
    iptc = b"Photoshop 3.0\0\x1c\2\x37\0\x0819980405\x1c\2\x3c\0\x06060708"
    assert read(saved(xmp=xmp_packet(day), extra=b"\xff\xed\0\x28" + iptc)).taken == WHEN
    assert read(saved(xmp=changed)) == Metadata(taken="2024-01-01", date_kind="modified")
    (chunks := PngImagePlugin.PngInfo()).add_text("Creation Time", "5 Apr 1998 06:07:08", zip=True)
    assert read(saved("PNG", pnginfo=chunks)).taken == WHEN


def test_people_a_rating_and_a_named_place(tmp_path):
    fields = [
        "XMP-iptcExt:PersonInImage=Zoë Adler",
        "XMP-mwg-rs:RegionInfo={RegionList=[{Name=Ola Nowak,Type=Face},{Name=zoë adler}]}",
        "XMP-MP:RegionInfoMP={Regions=[{PersonDisplayName=Li Wei}]}",
        "XMP-iptcExt:LocationShown={City=Kyoto,CountryName=Japan}",
        "XMP-lr:HierarchicalSubject=Animals|Cat",
        "XMP-xmp:Rating=4",
    ]
    people = ("Zoë Adler", "Ola Nowak", "Li Wei")
    wanted = Metadata(keywords=("Cat",), people=people, rating=4, place="Kyoto, Japan")
    assert read(photo(tmp_path, "jpg", fields)) == wanted


def test_xmp_in_its_other_layouts_and_with_stray_bytes():
    regions = 'xmlns:r="http://www.metadataworkinggroup.com/schemas/regions/"'
    packet = xmp_packet(
        f'<r:Regions {regions}><rdf:Description><r:RegionList><rdf:Bag><rdf:li r:Name="Ola"/>'
        "</rdf:Bag></r:RegionList></rdf:Description></r:Regions>"
        '<dc:title><rdf:Alt><rdf:li xml:lang="fr">Quai</rdf:li>'
        '<rdf:li xml:lang="x-default">Quay</rdf:li></rdf:Alt></dc:title>'
    )
    wanted = Metadata(title="Quay", people=("Ola",))
    assert from_xmp(packet) == wanted
    assert from_xmp(packet.decode().encode("utf-16")) == wanted
    assert from_xmp(b"\n\0" + packet.replace(b"Quay", b"Qu\x0bay") + b"\0\xff") == wanted


@pytest.mark.parametrize(
    "stock",
    [
        "OLYMPUS DIGITAL CAMERA  ",
        "<KENOX S730 / Samsung S730>",
        "DCIM\\100MEDIA\\DJI_0012.JPG",
        "dav",
    ],
)
def test_a_stock_description_gives_way_to_a_persons(stock):
    packet = xmp_packet(f"<dc:description><![CDATA[{stock}]]></dc:description>")
    assert read(saved(xmp=packet)) == Metadata()
    comment = {37510: b"ASCII\0\0\0My first digital camera"}
    assert read(saved(exif=comment, xmp=packet)).description == "My first digital camera"


@pytest.mark.parametrize("coding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["Quay", "Дача летом"])
def test_a_comment_in_either_byte_order(coding, text):
    assert read(saved(exif={37510: b"UNICODE\0" + text.encode(coding)})).description == text


@pytest.mark.parametrize(
    ("text", "wanted"),
    {
        "1998:04:05 06:07:08": WHEN,
        "1998-04-05T06:07:08.25Z": WHEN,
        "1998/4/5 6:07:08 AM": WHEN,
        "1998: 4: 5  6: 7: 8": WHEN,
        "Sun, 05 Apr 1998 06:07:08 GMT": WHEN,
        "Sun Apr  5 06:07:08 1998": WHEN,
        "05.04.1998 06:07:08": WHEN,
        "2015:08:22 24:08:19": "2015-08-22T00:08:19",
        "1998-04-05T06:07+01:00": "1998-04-05T06:07:00",
        "1998-04-05T06:07-01:00": "1998-04-05T06:07:00",
        "1998-04-05 06-07-08": WHEN,
        "1998:04:05 99:99:99": "1998-04-05",
        "04/25/1998": "1998-04-25",
        "04/05/1998": "1998",
        "1993:08:     :  :  ": "1993-08",
        "1993:00:00 00:00:00": "1993",
        "19930800": "1993-08",
        "1993": "1993",
        "2005:0\xff:03 15:31:45": None,
        "0000:00:00 00:00:00": None,
        "1970:01:01 00:00:00": None,
        "    :  :     :  :  ": None,
    }.items(),
)
def test_dates_in_fields(text, wanted):
    assert parse_date(text) == wanted


@pytest.mark.parametrize(
    ("name", "wanted"),
    {
        "IMG-20220121-WA0004": "2022-01-21",
        "PXL_20240517_140300123.MP": "2024-05-17T14:03:00",
        "IMG20240517140300": "2024-05-17T14:03:00",
        "Screenshot_2024-05-17-14-03-00-123_com.app": "2024-05-17T14:03:00",
        "Screenshot 2024-05-17 at 2.03.00\u202fPM": "2024-05-17T14:03:00",
        "signal-2024-05-17-140300": "2024-05-17T14:03:00",
        "photo_12@17-05-2024_14-03-00": "2024-05-17T14:03:00",
        "20240517_0012": "2024-05-17",
        "2024-05-17 001": "2024-05-17",
        "Wedding 5 July 1987": "1987-07-05",
        "Rome, July 1987": "1987-07",
        "1987-07 Rome": "1987-07",
        "FB_IMG_1563710400000": "2019-07-21",
        "IMG_2019": None,
        "INV-2024-05": None,
        "DSC20241399": None,
        "2020051712": None,
        "29990101": None,
        "scan 04-05-1998": "1998",
        "19970412_3f2a9c81be": None,
        "20010203-0000-4000-8000-00000000a001": None,
        "ab3f20010203c4d5e6f708192a3b4c5d": None,
    }.items(),
)
def test_dates_in_names(name, wanted):
    assert date_in_name(name) == wanted


@pytest.mark.parametrize(
    ("position", "wanted"),
    {
        (48.8584, 2.2945): "Paris, Île-de-France, France",  # a suburb's centre is nearer
        (40.758, -73.9855): "New York City, New York, United States",  # and here a quarter's
        (40.7282, -74.0776): "Jersey City, New Jersey, United States",
        (35.6595, 139.7005): "Tokyo, Japan",
        (-25.9, 131.0): "Northern Territory, Australia",
        (-16.6, -179.99): "Northern, Fiji",  # across the date line from its town
        (30.0, -40.0): None,
    }.items(),
)
def test_places(position, wanted):
    assert place_at(Position(*position)) == wanted


def test_a_containers_tags():
    assert parse_iso_6709("+485130-0021740+35/") == pytest.approx((48.8583, -2.2944), abs=1e-4)
    moment = datetime(1998, 4, 4, 20, 7, 8, tzinfo=UTC)
    found = from_tags(date=moment, position="-33.857+151.215/", title="Quay")
    assert found == Metadata(title="Quay", place=SYDNEY, taken=WHEN, date_kind="from UTC")
    assert from_tags(date=f"{WHEN}+1000") == Metadata(taken=WHEN)
    assert from_tags(date=datetime(1904, 1, 1, tzinfo=UTC), position="+00.0+000.0/") == Metadata()
