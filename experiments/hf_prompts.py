"""Ten formats to ask a language model for, each with strings that are in it and some that are not.

The strings are model-labelled. The prompts and the strings were fixed before the learner of formats
was written. Those in `HELD_OUT` were kept out of view until its first version was done.
"""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Task:
    instruction: str
    examples: tuple[tuple[str, str], ...]
    question: str
    inside: tuple[str, ...]
    outside: tuple[str, ...]

    def messages(self) -> list[dict[str, str]]:
        turns = [("system", self.instruction)]
        for question, answer in self.examples:
            turns += [("user", question), ("assistant", answer)]
        return [{"role": role, "content": text} for role, text in [*turns, ("user", self.question)]]

    def plain(self) -> str:
        """For a base model."""
        shown = "".join(f"Q: {question}\nA: {answer}\n" for question, answer in self.examples)
        return f"{self.instruction}\n{shown}Q: {self.question}\nA: "


HELD_OUT = ("label", "date", "price", "phone", "list")
TASKS = {
    "yes_no": Task(
        "Answer yes or no.",
        (("Is ice cold?", "yes"), ("Can pigs fly?", "no"), ("Is the sun a star?", "yes"),
         ("Is snow black?", "no")),
        "Is a whale a fish?",
        ("yes", "no"),
        ("maybe", "", "yes no", "yess", "42", "I think so"),
    ),
    "label": Task(
        "Label the review as positive, negative or neutral.",
        (("I loved it.", "positive"), ("It broke at once.", "negative"),
         ("It came on Monday.", "neutral"), ("Awful service.", "negative")),
        "The soup was fine, though a little cold.",
        ("positive", "negative", "neutral"),
        ("banana", "", "positive negative", "neutra", "5", "It is positive."),
    ),
    "number": Task(
        "Answer with a number only.",
        (("How many legs has a spider?", "8"), ("How many days has a year?", "365"),
         ("How many hours has a day?", "24"), ("How many sides has a square?", "4")),
        "How many players has a football team?",
        ("11", "7", "250", "1000"),
        ("eleven", "", "11 players", "1 1", "11."),
    ),
    "date": Task(
        "Answer with a date as YYYY-MM-DD.",
        (("When was the first Moon landing?", "1969-07-20"),
         ("When did the Berlin Wall fall?", "1989-11-09"),
         ("When did the Titanic sink?", "1912-04-15"),
         ("When was the first iPhone sold?", "2007-06-29")),
        "When did the Second World War end?",
        ("1945-09-02", "2031-12-31", "1776-07-04"),
        ("1945", "45-09-02", "1945/09/02", "1945-9-2", "1945-09-021", "September 2, 1945"),
    ),
    "time": Task(
        "Write the time as HH:MM.",
        (("half past nine in the morning", "09:30"), ("five past five in the afternoon", "17:05"),
         ("noon", "12:00"), ("a quarter to midnight", "23:45")),
        "twenty past three in the afternoon",
        ("15:20", "00:00", "08:59"),
        ("1520", "15:2", "15:200", "115:20", "15.20", "three twenty"),
    ),
    "price": Task(
        "Guess the price in dollars and cents.",
        (("a coffee", "$3.50"), ("a paperback", "$12.99"), ("a bicycle", "$249.00"),
         ("a stamp", "$0.68")),
        "a large pizza",
        ("$15.99", "$7.00", "$120.45"),
        ("15.99", "$15.9", "$15.999", "$.99", "fifteen dollars", "$$15.99"),
    ),
    "version": Task(
        "Answer with the next version number.",
        (("A patch after v1.4.2", "v1.4.3"), ("A minor release after v2.9.1", "v2.10.0"),
         ("A major release after v0.8.5", "v1.0.0"), ("A patch after v3.2.11", "v3.2.12")),
        "A minor release after v4.6.7",
        ("v4.7.0", "v0.0.1", "v12.30.45"),
        ("4.7.0", "v4", "v4.7.", "v4..0", "version 4.7.0", "v4.7.x"),
    ),
    "phone": Task(
        "Make up a phone number for the business.",
        (("a bakery", "(212) 555-0147"), ("a garage", "(415) 555-0193"),
         ("a dentist", "(312) 555-0110"), ("a florist", "(617) 555-0168")),
        "a bookshop",
        ("(206) 555-0123", "(907) 264-8891"),
        ("206 555 0123", "(206) 555-012", "(20) 555-0123", "(206) 555-01234", "call us"),
    ),
    "list": Task(
        "List a few things of the kind, with commas between them.",
        (("fruits", "apple, pear, plum"), ("metals", "iron, gold, tin, zinc"),
         ("pets", "cat, dog"), ("trees", "oak, elm, birch")),
        "colours",
        ("red, green, blue", "teal, mauve", "north, south, east, west"),
        ("red,, green", "red, green,", ", red", "", "1, 2, 3", "red; green"),
    ),
    "json": Task(
        "Extract the name and the age as JSON.",
        (("Alice is 30.", '{"name": "Alice", "age": 30}'),
         ("Bob turned 7 today.", '{"name": "Bob", "age": 7}'),
         ("At 82, Carmen still swims.", '{"name": "Carmen", "age": 82}'),
         ("Dev, 45, is a pilot.", '{"name": "Dev", "age": 45}')),
        "Tom is a 34-year-old baker.",
        ('{"name": "Tom", "age": 34}', '{"name": "Mary Ann", "age": 101}'),
        ('{"name": "Tom", "age": 34}}', '{"name": "Tom", "age": }', '{"name": Tom, "age": 34}',
         '{"name": "Tom", "age": 034}', '{"name": "T"om", "age": 34}', "Tom, 34"),
    ),
}  # fmt: skip
