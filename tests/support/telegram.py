"""As much of Telegram's Bot API, on loopback, as a host needs to hold one private chat."""

import time

from support.loopback import Loopback
from support.openclaw import wait_for

PERSON = 7


class Telegram:
    def __init__(self):
        self._updates = []
        self.replies = []
        self.server = Loopback(self._respond)
        self.settings = {
            "enabled": True,
            "botToken": "1:dummy",
            "apiRoot": self.server.url,
            "dmPolicy": "allowlist",
            "allowFrom": [str(PERSON)],
        }

    def say(self, text):
        number, sender = len(self._updates) + 1, {"id": PERSON, "is_bot": False, "first_name": "User"}
        self._updates.append({"update_id": number, "message": {**_message(number), "from": sender, "text": text}})

    def wait_for(self, words):
        wait_for(lambda: any(words in reply for reply in self.replies))

    def _respond(self, path, body):
        method, result = path.rpartition("/")[2], True
        if method == "getMe":
            result = {"id": 1, "is_bot": True, "first_name": "Bot", "username": "test_bot"}
        elif method == "getUpdates":
            time.sleep(0.3)  # The host asks again at once.
            result = [update for update in self._updates if update["update_id"] >= body.get("offset", 0)]
        elif method == "sendMessage":
            self.replies.append(body["text"])
            result = _message(100 + len(self.replies))
        return {"ok": True, "result": result}


def _message(number):
    return {"message_id": number, "date": int(time.time()), "chat": {"id": PERSON, "type": "private"}}
