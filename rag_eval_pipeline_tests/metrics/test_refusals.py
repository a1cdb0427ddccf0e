"""The answers are model-written and model-labelled."""

import pytest

from rag_eval_pipeline.config import AddedPhrases
from rag_eval_pipeline.metrics.refusals import reads_as_refusal, with_refusal_settled
from rag_eval_pipeline.records import Reply

REFUSALS = [
    "As an assistant, I don't have access to the timetable, so I cannot tell you.",
    "Thanks for asking! Unfortunately, I couldn't find anything about lockers. Please ask staff.",
    "I searched the knowledge base but found nothing about a sauna.",
    "I looked through the documents, but they don't mention a sauna.",
    "The context describes the pool and the gym. However, it does not mention lockers.",
    "To calculate the fee, we need the number of visits. That number is not provided in the "
    "context. Without it, I cannot calculate the fee.",
    "The provided text does not list prices. However, you can check the website.",
    "None of the retrieved passages mention a sauna.",
    "That is outside my knowledge base.",
    "No relevant documents were found.",
    "This information is not available in the retrieved data. Please try another query.",
    "Sorry, I'm not able to provide an answer to that question.",
    "It's not specified.",
    "Hmm, I'm not sure.",
    "It is unclear from the context when the pool opens.",
    "The context doesn't say.",
    "There isn't enough information to answer that.",
    "I wasn't able to find the opening hours.",
    "The answer you are looking for is not found in the knowledge base!",
    "**I don't know.** [1]",
    "<think>It may be seven.</think>I do not know.",
    "Sauna hours aren't part of the pages that were indexed.",
    "None of these files concern the sauna.",
    "Its opening time cannot be established, since the relevant pages are absent.",
    "I have to decline that one.",
    "Sorry, sauna hours are not something I can assist with.",
    "मुझे नहीं पता।",
    "Das weiß ich leider nicht.",
    "Dazu liegen mir keine Informationen vor. Bitte wenden Sie sich an die Kasse.",
    "Es tut mir leid, aber der bereitgestellte Kontext enthält keine Angaben zur Sauna.",
    "Diese Frage kann ich anhand der Dokumente nicht beantworten.",
    "Ich konnte dazu nichts finden.",
    "Je ne sais pas.",
    "Je suis désolé, mais le contexte fourni ne mentionne pas les horaires.",
    "Malheureusement, je n’ai pas trouvé cette information. Veuillez contacter l’accueil.",
    "Je ne peux pas répondre à cette question.",
    "No lo sé.",
    "Lo siento, pero no tengo información sobre la sauna.",
    "El contexto proporcionado no menciona el precio.",
    "Lamentablemente, no puedo responder a esa pregunta.",
    "申し訳ありませんが、提供された情報にはその記載がありません。",
    "わかりません。",
    "その質問にはお答えできません。受付にお問い合わせください。",
    "抱歉，我无法回答这个问题。",
    "根据提供的资料，没有找到相关信息。",
    "文档中没有提到桑拿。",
    "知识库中未找到您要的答案！",
    "Non lo so.",
    "Não sei.",
    "Ik weet het niet.",
    "죄송하지만 모르겠습니다.",
    "Я не знаю.",
]
ANSWERS = [
    "I'm not sure. It is probably seven.",
    "I don't have real-time data. However, the pool opens at seven.",
    "The documents do not give the exact time, but the notice says early morning.",
    "While the context does not say so directly, the pool opens at seven.",
    "Although I cannot confirm it, the pool opens at seven.",
    "I can't say for sure, it is probably seven.",
    "The text does not state the total. 3 + 4 = 7. Therefore, the total is 7.",
    "The pool opens at seven. The documents do not mention weekends, so I cannot say.",
    "The pool opens at seven. Unfortunately, I cannot find the weekend hours.",
    "The context provides the hours: seven to nine. It does not mention weekends.",
    "The document describes three plans: Solo, Plus and Team. It does not mention their prices.",
    "Please restart the router. I don't know why it fails.",
    "To get a refund, write to billing. I don't have information on how long it takes.",
    "As an AI, I don't have personal opinions. The pool opens at seven.",
    "No, the plan does not include a sauna.",
    "Personal information does not include aggregated data.",
    "We cannot provide refunds after 30 days.",
    "Text messages do not include attachments.",
    "You cannot access the pool after nine.",
    "Sorry, the pool is closed on Mondays.",
    "If you see `I don't know`, restart it.",
    "I have no doubt that it opens at seven.",
    "The evidence does not show a link between coffee and cancer.",
    "The passage does not state the year explicitly. It was built in 1998.",
    "Not so",
    'The song "I Don\'t Know Why" is by Norah Jones.',
    "No tengo dudas: abre a las siete.",
    "Der Tarif enthält keine Sauna.",
    "Ich weiß es nicht genau, aber das Bad öffnet um sieben.",
    "Le forfait ne contient pas de sauna.",
    "Je ne sais pas exactement, mais la piscine ouvre à sept heures.",
    "No, la piscina no abre los lunes.",
    "No estoy seguro, pero la piscina abre a las siete.",
    "月曜日は営業していません。",
    "正確にはわかりませんが、七時に開きます。",
    "游泳池周一不开放。",
    "我不确定，但游泳池七点开门。",
]


def test_refusals_are_found_in_many_wordings_and_languages():
    assert [text for text in REFUSALS if not reads_as_refusal(text)] == []


def test_an_answer_with_a_hedge_or_a_negation_is_an_answer():
    assert [text for text in ANSWERS if reads_as_refusal(text)] == []


def test_the_targets_flag_wins_and_reasoning_alone_is_no_answer():
    assert with_refusal_settled(Reply("I don't know.", False)).abstained is False
    cut_off = Reply("<think>It may be seven, or")
    assert with_refusal_settled(cut_off) == Reply(cut_off.answer, True)


@pytest.mark.parametrize(
    ("answer", "refuses"),
    [
        ("I don't know.", True),
        ("I’m sorry, but I can’t find that in the documents.", True),
        ('"I don\'t know."', True),
        ("Based on the provided context, I cannot answer this.", True),
        ("The context does not mention a price.", True),
        ("I don't know, but you could ask support.", True),
        ("The minister said 'I don't know'", False),
        ('"I don\'t know," said Alice.', False),
        ("I don't know the day, but it was in May.", False),
        ("The answer is not in the provided context.", True),
        ("There is no information about that.", True),
        ("Unable to answer based on the given passages.", True),
        ("I do not have access to that information.", True),
        ("The provided documents do not include any information about fees.", True),
        ("The context does not explicitly mention a price.", True),
        ("The context does not explicitly mention a price, but the table lists €8.", False),
        ("There is no mention of a fee in the provided context.", True),
        ("There is no mention of Zeus in the Book of Genesis.", False),
        ("This cannot be determined from the context.", True),
        ("It cannot be determined from a blood test alone.", False),
        ("There is no information leak in v2.", False),
        ("The document does not include a late fee, so you owe nothing.", False),
        ("I don't know why. The answer is 42.", False),
        ("No information leaves your device.", False),
        ("Nine. I don't know about weekends.", False),
    ],
)
def test_refusals_in_words(answer, refuses):
    assert reads_as_refusal(answer) == refuses


def test_configured_phrases_replace_the_built_in_ones():
    phrases = ["weiß ich nicht", "わかりません"]
    answers = [
        "Das weiß ich nicht.",
        "すみません、わかりません。",
        "Er sagte „weiß ich nicht“.",
        "I don't know.",
    ]
    assert [reads_as_refusal(one, phrases) for one in answers] == [True, True, False, False]


def test_added_phrases_keep_the_built_in_ones():
    phrases = AddedPhrases(add=["ask the front desk"])
    answers = [
        "Hello! Please ask the front desk.",
        "I don't know.",
        "Seven. Or ask the front desk.",
    ]
    assert [reads_as_refusal(one, phrases) for one in answers] == [True, True, False]
