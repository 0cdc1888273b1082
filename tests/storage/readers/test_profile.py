from fairkeep.storage.readers.profile import profile_columns


def test_ambiguous_dates_are_profiled_with_the_formats_to_choose_from(new_project):
    path = new_project().write("a.csv", "id,at\n1,01/02/2026\n2,03/02/2026\n")
    _, [_, at] = profile_columns(str(path))
    assert at.kind == "dates"
    assert '"%d/%m/%Y" or "%m/%d/%Y"' in at.date_error
