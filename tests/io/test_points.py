import numpy as np
import pytest

from recon import InputError
from recon.io.gridding import Gridding
from recon.io.points import read_points
from recon.io.raster import Limits, Placement

EXPECTED = [[np.nan, 1234.5, np.nan], [-2.25, np.nan, 7]]
ROWS = "1,0,1234.5\n0,1,-2.25\n2,1,7\n"


@pytest.fixture
def read(tmp_path):
    def read(text, nodata=(), **gridding):
        (tmp_path / "p.csv").write_bytes(
            text.encode(gridding.get("encoding", "utf-8")) if isinstance(text, str) else text
        )
        return read_points(tmp_path / "p.csv", Gridding(**gridding), nodata, Limits())

    return read


FORMS = {
    "plain": "x,y,value\n" + ROWS,
    "no header": ROWS,
    "byte order mark": "\ufeff" + ROWS,
    "windows": ("X,Y,Value\n" + ROWS).replace("\n", "\r\n"),
    "full-width digits": "x,y,value\n1,0,１２３４．５\n0,1,－2.25\n2,1,7\n",
    "old mac": ("x,y,z\n" + ROWS).replace("\n", "\r"),
    "tabs": ("x,y,value\n" + ROWS).replace(",", "\t"),
    "pipes": ROWS.replace(",", " | "),
    "aligned": "  x   y   value\n" + ROWS.replace(",", "    "),
    "comment header": "# made today\n# y x value\n0 1 1234.5\n1 0 -2.25\n# half way\n1 2 7e0\n",
    "decimal commas": "sep=;\nx;y;value\n1;0;1234,5\n0;1;-2,25\n2;1;7\n",
    "german thousands": "x;y;value\n1;0;1.234,5\n0;1;-2,25\n2;1;7\n",
    "english thousands": 'x,y,value\n1,0,"1,234.5"\n0,1,−2.25\n2,1,7\n',
    "quoted decimal commas": '"x","y","value"\n"1","0","1234,5"\n"0","1","-2,25"\n"2","1","7"\n',
    "title and empty rows": "Field 3, 12 May 2020,\n,,\nx,y,value\n\n" + ROWS + ",,\n \n",
    "title without header": "Survey of field 3\n" + ROWS,
    "units": "x [px],y (px),Höhe\npx,px,m\n" + ROWS,
    "unknown names": "a,b,c\n" + ROWS,
    "reordered": "Value,ID,Row,Col,Note\n1234.5,0,0,1,a\n-2.25,1,1,0,\n7,2,1,2,c\n",
    "pandas index": ",x,y,temperature\n0,1,0,1234.5\n1,0,1,-2.25\n2,2,1,7\n",
    "trailing separators": ("x,y,value\n" + ROWS).replace("\n", ",\n"),
    "blank values": "x,y,value\n0,0,\n" + ROWS + "1,1,NA\n2,0,nan\n",
    "joined files": "x,y,value\n1,0,1234.5\nx,y,value\n0,1,-2.25\n2,1,7\n",
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_tables_as_people_save_them(read, text):
    np.testing.assert_array_equal(read(text).raster.array(), EXPECTED)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x,y,Höhe\n" + ROWS, {"encoding": "utf-16"}),
        ("u,v,t,s\n" + ROWS.replace("\n", ",1\n"), {"columns": ("U", "v", "t")}),
        ("9," + ROWS.replace("\n", "\n9,")[:-2], {"columns": ("2", "3", "4")}),
        ("0,1,1234.5\n1,0,-2.25\n1,2,7\n", {"columns": ("y", "x", "value")}),
        (ROWS + "0,0,-999\n", {"nodata": ((-999,),)}),
    ],
)
def test_options_that_say_how_to_read(read, text, options):
    np.testing.assert_array_equal(read(text, **options).raster.array(), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,value\n\n" + ROWS + "4,5,six\n", "line 6: 'six' in 'value'"),
        ("x,y,value\nfour,five,6\n" + ROWS, "line 2: 'four'"),
        ("1,2,six\n" + ROWS, "line 1: 'six'"),
        ("x,y,value\n" + ROWS + ",5,6\n", "line 5: 'x' needs a number"),
        ("x,y,value\n1,0,12,5\n0,1,2,25\n", "line 2: there are 4 cells"),
        ("1,0,12,5\n0,1,2,25\n", "--columns"),
        ("x,y,a,b\n1,0,1,2\n", "--columns"),
        ('x,y,value\n1,0,"1,234"\n0,1,999\n', "thousands or decimals"),
        ("x,y,value,sigma\n1,0,1,0\n", "line 2: 'sigma' needs a positive"),
        ("x,y,value\n0.5,0,1\n1,1,1\n", "--size WxH or --pixel-size"),
        ("x,y,value\n500000,4000000,1\n500030,4000030,1\n", "--pixel-size"),
        ("x,y,value\n", "no rows"),
        ("x,y,value\n1,2,\n", "only 2 columns"),
        ("x,y,Höhe\n1,2,3\n".encode("cp1252"), "--encoding"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_points_in_one_pixel_are_averaged_by_their_precision(read):
    given = read("x,y,value,sigma\n0,0,10,2\n0,0,20,1\n1,0,5,2\n")
    np.testing.assert_allclose(given.raster.array(), [[18, 5]])
    np.testing.assert_allclose(given.images[0].weight / given.noise**2, [[1.25, 0.25]])


def test_colour(read):
    np.testing.assert_array_equal(read("B,G,R,y,x\n3,2,1,0,0\n").raster.array(), [[[1, 2, 3]]])


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("x,y,z", {"pixel_size": (30,), "y_up": True}),
        ("Easting,Northing,Elevation", {"pixel_size": (30,)}),
        ("x,y,z", {"size": (3, 2), "extent": (499985, 3999985, 500075, 4000045), "y_up": True}),
    ],
)
def test_physical_units_the_right_way_up(read, header, options):
    raster = read(f"{header}\n500030,4000030,1234.5\n500000,4000000,-2.25\n500060,4000000,7\n", **options).raster
    np.testing.assert_array_equal(raster.array(), EXPECTED)
    assert raster.metadata.placement == Placement(499985, 4000045, 30, -30)


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y,value\n1,0,0,1\n2,1,0,2\n3,0,1,3\n4,1,1,4\nTotal,2,2,10\n",
        "x,y,value\n0,0,1\n1,0,2\n0,1,3\n1,1,4\n2,2,10\n",
        "x,y,value\n0,0,1\n1,0,2\n0,1,3\n1,1,4\nSum:,,10\n",
        "id,x,y,value\n#1,0,0,1\n#2,1,0,2\n# 9,1,1,99\n#3,0,1,3\n#N/A,1,1,4\n",
        "POINT_Y,Reading,POINT_X\n0,1,0\n0,2,1\n1,3,0\n1,4,1\n",
        "y coordinate,xPos,Reading\n0,0,1\n0,1,2\n1,0,3\n1,1,4\n",
        'x,y,value,note\n0,0,1,6" pipe\n1,0,2,"two\n\n#lines\n"\n0,1,3,\n1,1,4,\n',
    ],
)
def test_totals_hashes_long_names_and_quotes(tmp_path, text):
    (tmp_path / "p.csv").write_text(text)
    assert read_points(tmp_path / "p.csv", Gridding(), (), Limits()).raster.array().tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\ty\tvalue\n0.5\t0.5\t1,250\n5.5\t1.5\t2,500\n", "line 2: the comma"),
        ("x;y;value\n0,5;0,5;1.250\n5,5;1,5;2.500\n", "line 2: the point"),
        ('x,y,value,note\n0,0,1,"open\n1,0,2,\n0,1,3,"again\n', "line 2: a quotation mark"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_points(tmp_path / "p.csv", Gridding(size=(8, 8)), (), Limits())


def test_a_point_on_the_far_edge_lies_in_the_last_pixel(read):
    given = read("x,y,value\n0,0,1\n4,4,2\n", size=(2, 2), extent=(0, 0, 4, 4))
    np.testing.assert_array_equal(given.raster.array(), [[1, np.nan], [np.nan, 2]])


@pytest.mark.parametrize("text", [("x,y,value\n" + ROWS).encode("utf-16-le"), ROWS.encode()[:-1] + b"\0\0"])
def test_a_table_with_nul_characters_is_refused(read, text):
    with pytest.raises(InputError, match=r"p\.csv"):
        read(text)
