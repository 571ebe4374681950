from django.urls import register_converter
from django.urls.converters import PathConverter


class FilePathConverter(PathConverter):
    regex = r"[\s\S]+"  # Django's own leaves out newlines, which file names may hold


def register() -> None:
    register_converter(FilePathConverter, "file")
