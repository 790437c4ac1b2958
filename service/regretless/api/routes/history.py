"""What is made from a session's log."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1/sessions", tags=["history"])
