from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.core.asgi import get_asgi_application
from servestatic import ServeStaticASGI

pages = get_asgi_application()  # sets Django up, so it comes before any import of models

from webapp.body_limit import BodyLimit  # noqa: E402
from webapp.live.routing import urlpatterns  # noqa: E402

# Browsers ask each time whether a file has changed, so an upgrade shows at once.
http = ServeStaticASGI(BodyLimit(pages), max_age=0, allow_all_origins=False)
for prefix, folder in settings.RUNYARD_STATIC_FOLDERS:
    http.add_files(folder, prefix=settings.STATIC_URL + prefix)

application = ProtocolTypeRouter({"http": http, "websocket": URLRouter(urlpatterns)})
