"""Loaded by the proxy. It notes each call that the proxy bills, with its tags and its cost."""

import json

from litellm.integrations.custom_logger import CustomLogger


class Bills(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        with open("bills.txt", "a") as file:
            bill = kwargs["standard_logging_object"]
            print(json.dumps([bill["request_tags"], bill["response_cost"]]), file=file)


bills = Bills()
