import django
from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from servestatic import ServeStaticASGI

django.setup(set_prefix=False)  # before any import of models

from webapp.bodies import Handler  # noqa: E402
from webapp.live.routing import urlpatterns  # noqa: E402
from webapp.proxy.gate import Gate  # noqa: E402

# Browsers ask each time whether a file has changed, so an upgrade shows at once.
http = ServeStaticASGI(Handler(), max_age=0, allow_all_origins=False)
for prefix, folder in settings.RUNYARD_STATIC_FOLDERS:
    http.add_files(folder, prefix=settings.STATIC_URL + prefix)

application = Gate(ProtocolTypeRouter({"http": http, "websocket": URLRouter(urlpatterns)}))
