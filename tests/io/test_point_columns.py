"""Which columns of a table become x, y and z, and when the user is told."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from theodolite import PointCloud, TheodoliteError, TheodoliteWarning
from theodolite.io.points import read_cloud

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
POINTS = RNG.uniform([500, 200, 10], [510, 210, 20], (300, 3)).round(3)
IDS = RNG.permutation(len(POINTS)) + 1


def save(tmp_path, header, row, name="a.csv"):
    """Write the points. In `row`, n counts up, id does not, and t is a time."""
    lines = [
        row.format(x=x, y=y, z=z, feet=z / 0.3048, n=n, id=IDS[n], t=100.5 + n / 8, scan=n // 50)
        for n, (x, y, z) in enumerate(POINTS)
    ]
    (tmp_path / name).write_text("\n".join([header, *lines]))
    return tmp_path / name


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Scan,X_UTM,Y_UTM,Z_NAVD88", "{scan},{x},{y},{z}"),
        ("Pt,GridNorthing,GridEasting,Ortho Height", "{id},{y},{x},{z}"),
        ("%time,field.x,field.y,field.z", "{t},{x},{y},{z}"),
        ("sigma_x,normal_x,x,y,z", "0.1,1,{x},{y},{z}"),
        ("Easting in UTM,Northing in UTM,Height in m", "{x},{y},{z}"),
        ("lat,lon,x,y,z", "51.1,0.2,{x},{y},{z}"),
        ("Rechts;Hoch;Höhe", "{x};{y};{z}"),
        ("# columns: x y z intensity", "{x} {y} {z} 0.5"),
        ("Latitude 51.2 north", "{x},{y},{z}"),
        ("", "{x} {y} {z} {id} 10 20 30"),
    ],
)
def test_clear_columns_are_taken_quietly(tmp_path, header, row):
    assert_allclose(read_cloud(save(tmp_path, header, row)).positions, POINTS)


@pytest.mark.parametrize(
    ("header", "row", "taken"),
    [
        ("", "{id},{x},{y},{z},GND", "2, 3, 4"),
        ("", "{scan} {x} {y} {z} 0.5", "2, 3, 4"),
        (",0,1,2", "{n},{x},{y},{z}", "2, 3, 4"),
        ("Nr;Rechts;Hoch;Höhe", "{id};{x};{y};{z}", "Rechts, Hoch, Höhe"),
        ("a,b,c,d", "{x},{y},{z},{t}", "a, b, c"),
        ("N,Northing,Easting,Elevation", "{id},{y},{x},{z}", "Easting, Northing, Elevation"),
        ("X_map,Y_map,Z_map,X_cam,Y_cam,Z_cam", "{x},{y},{z},1,2,3", "X_map, Y_map, Z_map"),
        ("", "{x} {y} {z}" + " 0.5" * 40, "1, 2, 3"),
    ],
)
def test_doubt_names_the_columns_that_were_taken(tmp_path, header, row, taken):
    with pytest.warns(TheodoliteWarning, match=f"columns .*{taken}.*--columns"):
        assert_allclose(read_cloud(save(tmp_path, header, row)).positions, POINTS)


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("", "{t},{y},{x},{z}", "3,2,4"),
        ("", "{scan},{id},{x},{y},{z}", (3, 4, 5)),
        ("Zeit;Hoch (m);Rechts (m);Höhe", "{t};{y};{x};{z}", "rechts, Hoch (m), HÖHE"),
        ("x,y,z,a,b,c,a2,x2,x", "1,2,3,{x},{y},{z},1,1,1", ["a", "b", "6"]),
        ("x y z", "{t} {x} {y} {z}", "2,3,4"),
    ],
)
def test_chosen_columns_settle_the_doubt(tmp_path, header, row, columns):
    with pytest.warns(TheodoliteWarning, match="--columns"):
        read_cloud(path := save(tmp_path, header, row))
    assert_allclose(read_cloud(path, columns=columns).positions, POINTS)


@pytest.mark.parametrize("header", ["", "t,a,b,c,red,green,blue"])
def test_chosen_columns_keep_their_colours(tmp_path, header):
    cloud = read_cloud(save(tmp_path, header, "{t},{x},{y},{z},10,20,30"), columns="2,3,4")
    assert (cloud.colours == [10, 20, 30]).all()


def test_columns_of_arrays_can_be_chosen():
    rows = np.column_stack([IDS, POINTS])
    assert_allclose(read_cloud(rows, columns="2,3,4").positions, POINTS)
    records = np.rec.fromarrays(rows.T, names="x,u,v,w")
    assert_allclose(read_cloud(records, columns="u,v,w").positions, POINTS)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("0,1,2", "no column '0'; give a number from 1 to 4"),
        ("a,b,height", "no column 'height'.* id, a, b, c"),
        ("1,2", "three different"),
        ("1,2,2", "three different"),
    ],
)
def test_a_wrong_choice_of_columns_is_refused(tmp_path, columns, cause):
    with pytest.raises(TheodoliteError, match=cause):
        read_cloud(save(tmp_path, "id,a,b,c", "{id},{x},{y},{z}"), columns=columns)


def test_columns_are_not_ignored_where_they_do_not_apply(tmp_path):
    PointCloud(positions=POINTS).save(tmp_path / "a.ply")
    with pytest.raises(TheodoliteError, match="leave out --columns"):
        read_cloud(tmp_path / "a.ply", columns="1,2,3")


@pytest.mark.parametrize("named", [range(3), range(250, 260), range(5, 300)])
def test_points_with_names_among_points_with_numbers_are_kept(tmp_path, named):
    rows = [f"{'CP' * (n in named)}{n},{x},{y},{z},GND" for n, (x, y, z) in enumerate(POINTS)]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    assert_allclose(read_cloud(tmp_path / "a.csv", columns="2,3,4").positions, POINTS)
    if len(named) < 50:
        with pytest.warns(TheodoliteWarning, match="2, 3, 4"):
            assert_allclose(read_cloud(tmp_path / "a.csv").positions, POINTS)


@pytest.mark.parametrize("header", ["", "x,y,z\n"])
def test_a_fault_in_the_first_row_does_not_make_it_a_header(tmp_path, header):
    assert len(read_cloud(save(tmp_path, f"{header}1.5,n/a,3", "{x},{y},{z}"))) == len(POINTS) + 1
    with pytest.raises(TheodoliteError, match="'about 2' for a coordinate"):
        read_cloud(save(tmp_path, f"{header}1.5,about 2,3", "{x},{y},{z}"))


def test_a_grid_of_whole_numbers_is_not_taken_for_point_numbers(tmp_path):
    grid = np.array([(x, y, x * y / 7, 0.5) for y in range(2) for x in range(300)])
    np.savetxt(tmp_path / "a.xyz", grid)
    with pytest.warns(TheodoliteWarning, match="1, 2, 3"):
        assert_allclose(read_cloud(tmp_path / "a.xyz").positions, grid[:, :3])


@pytest.mark.parametrize(
    ("header", "separator"),
    [
        ("Easting (m),Northing (m),Elevation (ft)", ","),
        ("x_m,y_m,z_ft", ","),
        ("X [metres] Y [metres] Z [US survey feet]", " "),
        ("x,y,z\nm,m,ft", ","),
    ],
)
def test_mixed_units_are_converted(tmp_path, header, separator):
    path = save(tmp_path, header, separator.join(["{x}", "{y}", "{feet}"]))
    with pytest.warns(TheodoliteWarning, match="converted to metres"):
        assert_allclose(read_cloud(path).positions, POINTS)


def test_a_header_that_disagrees_with_the_order_is_named(tmp_path):
    with pytest.warns(TheodoliteWarning, match="1, 2, 3 .Northing, Easting, RL"):
        read_cloud(save(tmp_path, "Northing,Easting,RL", "{y},{x},{z}"))


def test_a_column_of_heights_says_which_way_is_up(tmp_path):
    assert read_cloud(save(tmp_path, "E,N,Elevation", "{x},{y},{z}")).up == "z"
    assert read_cloud(save(tmp_path, "x,y,z", "{x},{y},{z}")).up is None


def test_a_file_with_fewer_points_than_its_count_is_named(tmp_path):
    with pytest.raises(TheodoliteError, match="ends after 300 of 600"):
        read_cloud(save(tmp_path, "600", "{x} {y} {z} -100", "a.pts"))
    with pytest.warns(TheodoliteWarning, match="may be truncated"):
        read_cloud(save(tmp_path, "600", "{x} {y} {z} -100", "a.txt"))


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2]])
def test_unlabelled_degrees_are_refused(order):
    with pytest.raises(TheodoliteError, match="degrees"):
        read_cloud((POINTS / [82_000, 111_000, 1] + [-120.5, 42.5, 0])[:, order])


def test_a_pole_and_a_borehole_are_not_taken_for_degrees():
    centred = POINTS - POINTS.mean(axis=0)
    for thin in centred * [0.01, 0.01, 1] + [30, 40, 0], centred * [0.01, 0.01, 10]:
        assert_allclose(read_cloud(thin).positions, thin)
