"""Signs in an English turn's wording of whether it can stand alone. They need no encoder."""

import math
import re


def _words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


_REPLIES = _words("""
    absolutely agree agreed ah aha alright amazing appreciate appreciated awesome brilliant bye
    certainly cheers confirm confirmed cool correct course definitely exactly excellent false
    fantastic fine good goodbye great hm hmm huh incorrect indeed k kk lol lovely maybe mhm nah
    negative neither nevermind nice no nope oh ok okay oops perfect perhaps probably right sorry
    sounds super sure ta thank thanks thx true ty uh um understood wait well wonderful worries
    wow wrong ya yea yeah yep yes yup
    danke gracias grazie ja merci nein non por favor obrigado oui sí vale
""")
_POINTERS = _words("""
    again also another anyway before both either else former instead it its itself latter more one
    ones other others previous rest same still such that their them then these they those too yet
""")
_GRAMMAR = _words("""
    a about actually after afterwards all already am an and any anything anyone are around as at
    away back be because been being between bit but by can cannot cant could couldnt d did didn
    didnt do does doesn doesnt doing don done dont each enough even ever every everyone everything
    few for from had has hasn have haven having he her here him his how i if im in into is isn isnt
    just kind least less let lets like little ll lot m many may me might mine most much must my
    myself need needed needs never none not nothing now of on once only or otherwise our out over
    please pls quite rather re really s she should since so some someone something sometimes t than
    thats the there thing things this though through till to until up us usually ve very want wanted
    was wasn way we were what whatever whats when where whether which whichever who why will with
    without won would wouldn you your yours
""")
_CONVERSATION = _words("""
    able afraid ahead alternative alternatives answer applies apply arrive arrived ask asked
    attached available bad best better bigger bother came case certain change changed cheaper
    cheapest check choice choose clarify clear come confused continue cost costs detail details
    difference different earlier easier elaborate example expect expensive explain extra fail
    failed fails faster find finished fix fixed follow forget free full gave get getting give go
    goes going gone got guess half happen happened happening happens hear help helped helpful
    hold hope idea include included includes issue keep know larger last later leave long longer
    look looks luck made make makes matter mean meaning means meant mentioned mind moment necessary
    new next normal okay old older option options part pick point possible prefer problem proceed
    question quicker reason recommend remember repeat reply resolved result retry said saw say
    saying says see seem seems send sense sent shorter show shows similar simpler smaller solved
    soon sooner sound specific step steps stop suggest take takes tell think thought time times told
    tried try trying understand undo unsure update urgent use used waiting went work worked working
    works worse
""")
_VALUES = _words("""
    zero two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty
    fifty sixty hundred thousand couple first second third fourth fifth monday tuesday
    wednesday thursday friday saturday sunday january february march april june july august
    september october november december today tomorrow yesterday tonight morning afternoon evening
    night noon midnight weekend day days week weeks month months year years hour hours minute
    minutes ago pm oclock dollars bucks euros pounds percent people number id code ref reference
    digits name status
""")
_COMMANDS = _words("""
    book call cancel change check create find get give list open order play remind reset schedule
    search send set show start switch tell turn update write
""")
_ASKS = _COMMANDS | _words("can could how need want what when where why")
_COMMON = _REPLIES | _POINTERS | _GRAMMAR | _CONVERSATION | _VALUES

_CONTINUES = re.compile(
    r"(and|but|or|so|then|plus|just|only|not|with|without|for|from|in|on|at|to|by"
    r"|about|around|under|near|as|something|anything|somewhere|what if|(what|how) about)\b"
)
_STARTS_WITH_POINTER = re.compile(r"(it|its|that|thats|they|those|these|both|same|he|she)\b")
_NEW_SUBJECT = re.compile(
    r"\b((different|another|separate|new|unrelated|other) (question|topic|subject|issue|matter|note"
    r"|thing|problem)|unrelated|separately,|by the way|btw|one more (thing|question))"
)
# An "it" that points to nothing: "what time is it", "is it going to rain", "is it possible to".
_EMPTY_IT = re.compile(
    r"\b((time|day|date|year) (is it|it is|will it be)|it (going to )?(rain|snow)\w*"
    r"|it (possible|ok|okay|safe) to|it takes? to|it cost to)\b"
)
_EMAIL = re.compile(r"\b[\w.+-]{1,64}@[\w.-]+")
_IDENTIFIER = re.compile(r"\d{4}|#\w|\d[- ]\d\d|[a-z]\d+[a-z]|[a-z]{2}-?\d\d")
_OWN_THING = re.compile(r"\bmy (\w+)")
_NAME = re.compile(r"[A-Z][\w']+( [A-Z][\w']+){1,2}\.?")
# Thai, Japanese and Chinese have no spaces, so two characters count as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\W_]+")
_CLAUSE_END = re.compile(r"[,.;:!?]+\s+|\s-+\s")
_READ = 600
_WORD_STRENGTH = 0.6
"""Below the other signs', so that fitting leans on those first."""


def signs(text: str) -> dict[str, float]:
    """The signs by name. A subject word is one that could not come up in just any conversation.

    No subject word is itself a sign, so the signs mean the same in every domain.
    """
    text = text[:_READ].strip()
    is_name = bool(_NAME.fullmatch(text))
    text = _EMAIL.sub("0000", text.casefold().replace("\u2019", "'"))
    request = _EMPTY_IT.sub("impersonal", _after_pleasantries(text)).strip()
    words = _WORD.findall(request)
    subject = sum(map(_is_subject_word, words))
    has_identifier = bool(_IDENTIFIER.search(request))
    shapes = [word if word in _COMMON else "*" if word.isalpha() else "0" for word in words]
    marked = [f"word {shape}" for shape in shapes]
    marked += [f"first {shape}" for shape in shapes[:1]] + [f"last {s}" for s in shapes[-1:]]
    return dict.fromkeys(marked, _WORD_STRENGTH) | {
        "bias": 1,
        f"{min(subject, 3)} subject words": 1,
        "subject words": math.log1p(subject),
        "subject share": subject / max(len(words), 1),
        "length": math.log1p(len(words)),
        "opens with a reply": not _REPLIES.isdisjoint(_WORD.findall(text)[:1]),
        "opens with a pointer": bool(_STARTS_WITH_POINTER.match(request)),
        "opens with a command": len(words) > 1 and words[0] in _COMMANDS and words[1].isalpha(),
        "continues a sentence": bool(_CONTINUES.match(request)),
        "points back": not _POINTERS.isdisjoint(words),
        "gives an identifier": has_identifier and subject <= 1 and _ASKS.isdisjoint(words),
        "has a value": any(word in _VALUES or word[0].isdigit() for word in words),
        "is a name": is_name,
        "names own thing": any(map(_is_subject_word, _OWN_THING.findall(request))),
        "announces a new subject": subject > 0 and bool(_NEW_SUBJECT.search(text)),
    }


def _is_subject_word(word: str) -> bool:
    return word not in _COMMON and word.isalpha()


def _after_pleasantries(text: str) -> str:
    """Drop an opening such as "great, that worked." if a clause with a subject follows it."""
    start = 0
    for end in _CLAUSE_END.finditer(text):
        if any(map(_is_subject_word, _WORD.findall(text[start : end.start()]))):
            break
        start = end.end()
    rest = text[start:]
    return rest if any(map(_is_subject_word, _WORD.findall(rest))) else text
