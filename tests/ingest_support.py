"""The settings and the first load that the tests of ingest share."""

FULL = """
groups = ["sex", "age"]
bands = { age = [30, 50] }
person = "who"
score = "score"
features = ["age"]
outcome = { column = "good", favorable = "yes" }
"""
FED = FULL.replace('"yes" }', '"yes", source = "outcomes" }')
HEADER = "id,at,sex,hired\n"


def loaded(new_project, log, settings="", name="logs/a.csv"):
    project = new_project(settings)
    project.write(name, log)
    project.ingest()
    return project
