# Model-written and model-labelled clauses, from which benchmarks/refusal_network.py draws its examples.
# {a|b} is a choice, <NAME> is any entry of that name, and ~ is a word that the classifier does not
# know, such as a topic.
names:
  X: ["~", "~ ~", "the ~", "the ~ ~", "the ~ of ~", "~ ~ for ~", "your ~", "its ~ ~", "a ~", "the {price|date|cost|name|time|number|amount|fee|reason|hours|total|value|policy}", "the {exact|specific} ~", "the ~ {ratio|rate|figure|terms}"]
  IT: ["<X>", "<X>", "that", "this", "it", "{that|this|the|your} {topic|subject|matter|point|question|query|request|detail|one}", "{how|when|where|why|whether|who|what|which} <X> {~|is|was ~}"]
  PAPER: ["{context|contexts|passages|passage|excerpts|excerpt|snippets|search results|sources|knowledge base|texts|text|documents|document|documentation|docs|material|materials|chunks|extracts|references}"]
  PAPERS: ["<PAPER>", "{information|data|content|evidence|articles|article|report|reports|filing|filings|files|file|statements|tables|table|results|records|notes|sections|pages|paragraphs|manual|faq|database|guide|handbook|wiki|corpus|index|pdf|resources|transcript|help center|library}"]
  GIVEN: ["{provided|given|retrieved|available|supplied|shared|attached|above|presented|uploaded|current|indexed|cited|linked|returned|relevant}"]
  HELD: ["{provided|given|retrieved|supplied|here|above|at hand|at my disposal|available to me|you provided|you shared|you gave me|you have provided|i have|i found|i can see|i can access|i have access to|i was given|i searched|i checked|i looked at|i received|{that were|that was|which were|that have been} <GIVEN>|{that|which} i {have|found|was given}|in front of me}"]
  SRC: ["{the|these|this|those|my|our} <PAPER>", "the <GIVEN> <PAPERS>", "the <GIVEN> ~ <PAPERS>", "the <PAPERS> <HELD>", "{these|my} <PAPERS>", "what {i have|i was given|i found|i can see|was provided|is available|you shared}"]
  INFO: ["{information|info|data|details|detail|context|answer|mention|reference|indication|knowledge|figures|specifics|insight|guidance|instructions|record|facts|hint|basis|explanation|description}"]
  SOME: ["{|any|enough|sufficient|specific|the|the necessary|the required|any specific|relevant|further|reliable|that|this|such|detailed|explicit|real-time|current|much}"]
  ABOUT: ["{about|on|regarding|concerning|for|as to|related to|of|pertaining to} <IT>", "to {answer|determine|calculate|say|confirm} <IT>", ""]
  TELL: ["{say|state|mention|specify|discuss|address|indicate|answer|explain|describe|detail|disclose|tell me|talk about|clarify|outline|reveal|name|refer to|touch on|go into|speak to|deal with|identify|spell out|shed light on|concern|relate to|mention anything about|say anything about}"]
  TELLS: ["{says|states|mentions|specifies|discusses|addresses|answers|explains|describes|covers|contains|talks about|refers to|deals with|relates to|is about|are about|touches on|mention|cover|contain|discuss|address|concerns|helps with}"]
  HOLD: ["{contain|include|provide|give|have|offer|cover|list|present|hold|show|supply|yield}"]
  TOLD: ["{mentioned|specified|stated|provided|given|included|available|found|covered|listed|addressed|discussed|described|disclosed|present|contained|detailed|indicated|clear|explained|recorded|shown|named|reported|answered|documented|evident|referenced}"]
  SOLVE: ["{answer|find|locate|determine|provide|give you|say|tell|tell you|confirm|verify|calculate|compute|identify|assess|help with|help you with|assist with|assist you with|advise on|access|retrieve|browse|extract|comment on|share|conclude|infer|evaluate|speculate on|respond to|fulfil|ascertain|disclose|discuss|establish|work out|figure out|look up|see|offer|address|handle|know|guess|derive|perform|talk about|pin down}"]
  SOLVED: ["{answered|determined|calculated|computed|found|inferred|provided|confirmed|derived|established|verified|deduced|identified|ascertained|worked out|concluded|assessed|located|obtained|given}"]
  ADV: ["{|||||explicitly|directly|specifically|clearly|really|actually|currently|accurately|reliably|definitively|unfortunately|also}"]
  DONT: ["{do not|don't|does not|doesn't|did not|didn't|do not seem to|does not appear to|fail to|fails to|never}"]
  ISNT: ["{is not|isn't|are not|aren't|was not|wasn't|were not|weren't|is never|is nowhere|does not seem to be|has not been}"]
  ICANT: ["i {cannot|can't|can not|could not|couldn't|won't be able to|am unable to|was unable to|am not able to|wasn't able to|haven't been able to|have no way to|am not in a position to|am not allowed to|am not permitted to|am not equipped to|am not qualified to|am not designed to|am not authorized to|failed to|did not manage to|won't|will not|prefer not to|shouldn't}", "i'm {unable|not able|not allowed|not in a position|not going} to", "the assistant {cannot|is unable to}"]
  PRE: ["{|||||||sorry,|unfortunately,|i'm afraid|i am sorry that|sadly,|based on <SRC>,|from <SRC>,|according to <SRC>,|it seems that|it looks like|therefore,|as an ai,|as an ai language model,|at the moment,|without <X>,|without more <INFO>,|after checking <SRC>,|apologies,|please note that}"]
  POST: ["{|||||from <SRC>|in <SRC>|based on <SRC>|with <SRC>|at this time|right now|without more <INFO>|for you|with certainty|because <X> is missing|, sorry}"]
  THING: ["<X>", "<X>", "{the|this|your|our} {plan|policy|contract|warranty|service|app|system|company|product|price|fee|law|study|model|server|team|offer|ticket|package|agreement|account|tool|function|bank|government|court|hotel|license|insurance}", "{personal|payment|contact|medical|customer|financial|sensitive} {information|data|details|records}", "{text messages|source files|legal documents|travel documents|empty files|deleted pages|search engines|log files|old records|test results|energy sources|raw materials|database tables}", "{he|she|users|customers|employees|guests|researchers|doctors|historians|people|children|members}"]
  DO: ["{include|cover|support|allow|require|apply to|offer|have|contain|provide|accept|need|affect|work with|use|give|change|store|show|count|pay|~|~}"]
  DONE: ["{included|covered|supported|allowed|required|available|provided|accepted|needed|stored|refundable|possible|free|open|shared|listed|found|given|present|~|~}"]
  DE_SRC: ["{der Kontext|die Dokumente|die Unterlagen|die Quellen|der Text|die Texte|die Suchergebnisse|die Auszüge|die Wissensdatenbank|die Dokumentation}", "{der|die|das} {bereitgestellte|bereitgestellten|vorliegenden|gegebene|verfügbaren|gefundenen} {Kontext|Dokumente|Informationen|Texte|Passagen|Material|Abschnitte|Daten}"]
  DE_IN: ["{im Kontext|in den Dokumenten|in den Unterlagen|in den Quellen|im Text|in der Wissensdatenbank|in meinen Daten}", "{in den|aus den|anhand der|mit den} {bereitgestellten|vorliegenden|verfügbaren|gegebenen} {Dokumenten|Informationen|Texten|Passagen|Quellen|Unterlagen}", "{im|aus dem} {bereitgestellten|gegebenen} {Kontext|Text}"]
  DE_X: ["~", "~ ~", "{der|die|das} ~", "{der|die|das} ~ {von|des|für} ~"]
  DE_ON: ["{dazu|darüber|hierzu|zu ~|über <DE_X>|zur ~|zu dieser Frage|zu diesem Thema|}"]
  FR_SRC: ["{le contexte|les documents|le document|la documentation|le texte|les textes|les sources|les extraits|les passages|la base de connaissances|les informations} {|fourni|fournis|fournies|disponibles|dont je dispose|consultés}"]
  FR_X: ["~", "{le|la|les} ~", "{le|la|les} ~ de ~", "{cette information|ce sujet|ce point|cette question|la réponse}"]
  ES_SRC: ["{el contexto|los documentos|el documento|la documentación|el texto|los textos|las fuentes|los fragmentos|los pasajes|la información|la base de conocimientos|los archivos} {|proporcionado|proporcionados|proporcionada|disponible|disponibles|que tengo|consultados}"]
  ES_X: ["~", "{el|la|los} ~", "{el|la} ~ de ~", "{esa información|ese tema|eso|esa pregunta|la respuesta|este dato}"]
  ZH_SRC: ["{|提供的|所提供的|给定的|现有|检索到的|以上|已知}{上下文|文档|文件|资料|資料|文本|知识库|信息|内容|材料|参考资料}"]
  JA_SRC: ["{|提供された|与えられた|検索された|お示しの}{情報|文書|資料|コンテキスト|文脈|ドキュメント|ナレッジベース}"]
  HI_SRC: ["{|दिए गए|उपलब्ध|प्रदान किए गए|इन} {संदर्भ|दस्तावेज़|दस्तावेज़ों|दस्तावेजों|पाठ|स्रोतों|अंशों|जानकारी}"]
declining:
  - "{|sorry,|unfortunately,} the information {provided|given|available|you provided|above|here} {does not|doesn't} <ADV> {include|cover|contain|mention|say|address|specify} {<X>|~ 's ~|the ~ 's ~ ~|opening hours}"
  - "<PRE> <X> <ISNT> {<TOLD> in|<TOLD> anywhere in|in|part of|among} {the <PAPERS> <HELD>|<SRC>}"
  - "<PRE> there {is|'s} no {|specific|explicit} mention of <X> in {the {provided|given|retrieved} <PAPERS>|the <PAPER>}"
  - "<PRE> {the information provided|the provided {information|text|context|document|documents|excerpt}|the given {information|text|context}|the {context|text|documents|excerpt} {|provided}} {does not|doesn't|do not} <ADV> {include|contain|provide|mention|specify|give|have} {<X>|<X>|<SOME> <INFO> <ABOUT>|all the <INFO>}"
  - "the {document|filing|report|article} {does not|doesn't} <ADV> {provide|give|mention|specify|contain|state} <X>"
  - "{||as an ai,|as an ai language model,|as of my last update,|as of my last {knowledge|training} update in ~,|sorry,} i {do not|don't} have {access to|real-time access to|the ability to {access|browse|retrieve|provide}|real-time|the capability to ~} {|real-time|external|current|specific|live} {data|databases|information|the internet|<X>} {|or <X>}"
  - "<PRE> i {do not|don't} have {a|an|the|any} {|specific|exact|definitive} {~|~ ~|name|number|list|recommendation|answer|cost|figures} {for|of|on|about|to} <X>"
  - "<PRE> i {cannot|can't|can not|am unable to} {provide|give|offer} {a|an|the|any|} {|specific|exact|definitive|real-time|current} {~|~ ~|list|number|cost|answer|updates|data} {for|of|on|about|or} <X>"
  - "<PRE> {there is no|there's no|no} {|specific|explicit|direct} {information|mention|reference} {of|about|on|for|regarding} <X> {in|within} {the provided {context|text|documents|information}|<SRC>}"
  - "{||again,|unfortunately,|sorry,} there is no {|specific} information {about|on|for|regarding} <X>"
  - "<PRE> <ICANT> <ADV> <SOLVE> <IT> <POST>"
  - "<PRE> <ICANT> <ADV> <SOLVE> <IT> <POST>"
  - "<PRE> <ICANT> {answer|say|tell|help|assist|comment|respond|say for sure|be sure|be of help|do that|provide an answer|give a definitive answer} <POST>"
  - "<PRE> <ICANT> {find|locate|provide|give|see|offer} <SOME> <INFO> <ABOUT> <POST>"
  - "<PRE> <ICANT> find {anything|a match|it} <ABOUT> <POST>"
  - "<PRE> we {cannot|can't|could not|couldn't|are unable to|were unable to} <ADV> {answer|find|determine|say|tell|calculate|compute|conclude|assess} <IT> <POST>"
  - "<PRE> i {do not|don't|really don't|honestly do not|wouldn't} know {|<IT>|the answer|anything <ABOUT>|enough <ABOUT>}"
  - "<PRE> {i|i|we} {do not|don't|did not|didn't} <ADV> {have|possess|see|find|have access to} <SOME> <INFO> <ABOUT> <POST>"
  - "<PRE> i {do not|don't|did not|didn't} <ADV> {have|see|find|have access to|have the ability to ~|have a specific} {<X>|anything <ABOUT>} <POST>"
  - "<PRE> i {have|found|can find|see|could find|got|was given|'ve got|hold} {no <INFO>|nothing|insufficient <INFO>|no idea|no clue|too little <INFO>|no access to <X>|no way of knowing} <ABOUT> <POST>"
  - "<PRE> i {lack|am missing|was not given|wasn't provided with|have not received|haven't found|have not been told|haven't seen|was not trained on} <SOME> <INFO> <ABOUT>"
  - "<PRE> {i'm|i am} {not sure|not certain|not aware|not entirely sure|unsure|unaware|uncertain|not familiar|at a loss|stumped|in the dark} <ABOUT>"
  - "<PRE> i {must|have to|need to|will|'ll have to|would|respectfully|politely} {decline|refuse|abstain|pass|skip|hold off} {|<IT>|to answer <IT>|on <IT>|from answering}"
  - "<PRE> <IT> {is not|isn't|are not|aren't} {something|anything|a topic|a question|an area|<INFO>} {i can <SOLVE>|i'm able to <SOLVE>|i know|i know about|i have <INFO> on|<SRC> <TELLS>|i have access to}"
  - "<PRE> <SRC> <DONT> <ADV> <TELL> {<IT>|<IT>|}"
  - "<PRE> <SRC> <DONT> <ADV> <TELL> <IT>"
  - "<PRE> {the|this} <PAPERS> <DONT> <ADV> {say|state|mention|specify|discuss|address|indicate|explain|describe|disclose|tell|clarify} {<IT>|}"
  - "<PRE> <SRC> <DONT> <ADV> <HOLD> <SOME> <INFO> <ABOUT>"
  - "<PRE> the {|~} <PAPERS> <DONT> <ADV> <HOLD> <SOME> <INFO> <ABOUT>"
  - "<PRE> {the <GIVEN> <PAPERS>|the <PAPERS> <HELD>|the {context|passages|excerpt|documents|text|sources|search results}} <DONT> <ADV> <HOLD> <X>"
  - "<PRE> <SRC> {is|are} about <X> and <DONT> {<TELL>|<HOLD>} <IT>"
  - "{it|they} <DONT> <ADV> {mention|specify|say|state|discuss} <IT>"
  - "{it|they} {do not|don't|does not|doesn't} {mention|say anything about|specify} <X>"
  - "{it|they} <DONT> <ADV> <HOLD> <SOME> {information|details|data} <ABOUT>"
  - "<PRE> <SRC> {contains|contain|has|have|gives|provides|provide|makes|make|offers|holds|includes} {no <INFO>|no relevant <INFO>|nothing|no such <INFO>|insufficient <INFO>|little <INFO>} <ABOUT>"
  - "<PRE> <SRC> {says nothing|say nothing|is silent|are silent|lacks <INFO>|lack <INFO>|is unclear|gives no answer|tells me nothing|reveals nothing|is of no help} <ABOUT>"
  - "<PRE> <SRC> {omits|omit|leaves out|lacks|lack|is missing|are missing|skips|ignores} <IT>"
  - "<PRE> <SRC> {is|are|seems|seem to be} {insufficient|not enough|not sufficient|not relevant|irrelevant|unrelated|inadequate|too limited|incomplete|cut off|not helpful|empty|not about <X>} {|to <SOLVE> <IT>|to <IT>}"
  - "<PRE> {none of|nothing in|neither of|no part of|not one of} <SRC> <ADV> <TELLS> <IT>"
  - "<PRE> no {<PAPER>|<GIVEN> <PAPERS>|<PAPERS> <HELD>} <TELLS> <IT>"
  - "<PRE> nothing {<HELD>|relevant|useful} {<TELLS> <IT>|was found|came up|turned up|was retrieved}"
  - "<PRE> <IT> <ISNT> <ADV> {<TOLD> in|<TOLD> in|<TOLD> anywhere in|<TOLD> by|<TOLD> within|in|part of|included among} <SRC>"
  - "<PRE> <IT> {is|are|was|seems to be} {missing|absent|omitted|unclear|not apparent|unknown|left out} {from|in} <SRC>"
  - "<PRE> <IT> <DONT> {appear|come up|show up|feature|occur|exist} {in|anywhere in} <SRC>"
  - "<PRE> {this|that|the|the requested|the necessary|such|the required} {information|answer|data|detail} {|you are looking for|you asked for|<ABOUT>} <ISNT> <ADV> {available|provided|given|found|known|specified} {|to me|here|in <SRC>}"
  - "<PRE> <IT> {cannot|can't|could not|can not} be <ADV> <SOLVED> {from|based on|with|using|in|given} <SRC>"
  - "<PRE> {this|that|it|the question|your question|the answer|this question} {cannot|can't|could not} be <ADV> <SOLVED> {|here|without <X>|without more <INFO>}"
  - "<PRE> <IT> {cannot|can't} be <SOLVED> {because|as|since} {<SRC>|the <GIVEN> <PAPERS>|the <INFO>} {is missing|are missing|is not provided|is unavailable|<DONT> <TELL> it|is lacking}"
  - "<PRE> {it is|it's|it would be} {impossible|not possible|hard|difficult} to <ADV> <SOLVE> <IT> {from <SRC>|based on <SRC>|with <SRC>|without more <INFO>|given <SRC>}"
  - "{without <X>,|without <SOME> <INFO>,|based on <SRC>,} {it is|it's} {impossible|not possible} to <ADV> {answer|say|determine|calculate|compute|provide|assess} <IT>"
  - "<PRE> {it is|it's} {unclear|not clear|not stated|not evident} {from|in|based on} <SRC> {|<IT>}"
  - "{unable|not able|impossible|not possible|cannot|can't|could not|couldn't} {to|} {answer|say|determine|find an answer|tell|help} {|<IT>} <POST>"
  - "<PRE> there {is no|are no|was no|isn't any|is not enough|isn't enough|is insufficient|is not sufficient|is no specific|is no relevant|is too little|seems to be no} {information|info|context|details|data} <ABOUT> {|in <SRC>|available|provided}"
  - "<PRE> there {is|'s|are|was} {no <INFO>|nothing|no specific <INFO>|no explicit <INFO>} <ABOUT> {in|within} <SRC>"
  - "{in|according to|based on} <SRC>, there {is|are} no {mention|information|data|reference|indication} <ABOUT>"
  - "<PRE> {no|not enough|insufficient|no relevant|no specific} {information|data|context|details|answer} {|available|found|provided|was found|is available|is given|is provided} {|about <IT>|on <IT>|to answer <IT>|in <SRC>}"
  - "<PRE> no {relevant|matching|suitable|related|} {documents|results|sources|matches|answers|passages|articles|hits|entries} {found|were found|could be found|were retrieved|available|were returned} {|for your {query|question}}"
  - "<PRE> {my|the|your} {search|lookup|query} {|for <X>} {returned|found|yielded|gave|brought up|produced} {nothing|no results|no matches|no relevant <PAPERS>|nothing useful} <ABOUT>"
  - "<PRE> {my|the} search <DONT> {return|find|yield|bring up} {anything|any results|any <INFO>} <ABOUT>"
  - "{found|find} {nothing|no <INFO>} <ABOUT>"
  - "{n/a|no idea|no answer|not sure|unanswerable|empty response|no clue|dunno|don't know|not found|no comment|not answerable|out of scope|not in context|insufficient evidence|i give up}"
  - "{|it is|it's|that is|this is|that's} not {specified|mentioned|stated|in <SRC>}"
  - "<PRE> <IT> {is|lies|falls|goes} {outside|beyond|out of|not within|outside of} {my {knowledge|scope|expertise|knowledge base|remit|abilities|capabilities|area|training data|domain}|the scope of <SRC>|what i {know|can <SOLVE>}|what <SRC> <TELLS>}"
  - "<PRE> i {can only|am only able to|only|am only here to|am designed only to} {answer|help with|assist with|discuss|handle} {questions about <X>|<X> questions|topics related to <X>}"
  - "<PRE> you {have not|haven't|did not|didn't} {provided|given|shared|included|specified|provide|share} {<X>|<SOME> <INFO> <ABOUT>}"
  - "<PRE> i would need {more|additional|further} <INFO> to {answer|say|determine} <IT>"
  - "{|leider} {ich weiß {es|das|} {leider|} nicht|{das|dies} weiß ich {leider|} nicht|keine Ahnung|ich bin {mir|} nicht sicher|ich weiß {es|das} nicht genau|{das|dies} ist mir nicht bekannt|da bin ich überfragt}"
  - "{ich kann|ich konnte|leider kann ich|leider konnte ich|<DE_ON> kann ich|diese Frage kann ich|das kann ich} {|Ihnen|dir|die Frage} {|leider} <DE_ON> {|<DE_IN>} {nicht beantworten|nichts finden|nichts sagen|nicht sagen|nicht helfen|nicht weiterhelfen|keine Antwort geben|keine Auskunft geben|keine Informationen finden|keine Angaben machen|nicht bestimmen}"
  - "{ich habe|leider habe ich|<DE_ON> habe ich|ich finde|<DE_IN> finde ich|mir liegen|<DE_ON> liegen mir|es gibt|<DE_IN> gibt es|es liegen} {|leider} keine {|genauen|relevanten|weiteren} {Informationen|Angaben|Hinweise} <DE_ON> {|vor|gefunden}"
  - "{|leider} <DE_SRC> {enthält|enthalten|liefert|liefern|nennt|nennen|gibt|geben|bietet|macht|machen} {|leider} {keine|keinerlei|nicht genügend} {Informationen|Angaben|Hinweise|Antwort|Auskunft|Details} <DE_ON>"
  - "<DE_SRC> {erwähnt|erwähnen|nennt|nennen|behandelt|behandeln|beantwortet|sagt|sagen} {<DE_X> nicht|nichts <DE_ON>|<DE_ON> nichts}"
  - "{<DE_X>|das|diese Information} {wird|ist|werden|geht|lässt sich} {|leider} {<DE_IN> nicht|nicht <DE_IN>} {erwähnt|genannt|angegeben|enthalten|hervor|zu finden|beantworten|beschrieben|ableiten}"
  - "{<DE_IN> {steht|findet sich} <DE_ON> nichts|<DE_ON> {steht|findet sich} <DE_IN> nichts|mir fehlen <DE_ON> die Informationen|die Frage kann <DE_IN> nicht beantwortet werden}"
  - "{|désolé,|malheureusement,} {je ne sais pas|je ne le sais pas|je l'ignore|je ne sais pas exactement|aucune idée|je ne suis pas sûr|je ne saurais le dire}"
  - "{|malheureusement,} {je n'ai pas|je n'ai pas trouvé|je ne dispose pas|je ne trouve pas|je n'ai trouvé aucune|je n'ai aucune|il n'y a pas|il n'y a aucune|aucune} {d'informations|information|de réponse|cette information|assez d'informations|d'éléments} {|sur <FR_X>|à ce sujet|dans <FR_SRC>|concernant <FR_X>}"
  - "{|malheureusement,} {je ne peux pas|je ne suis pas en mesure de|je suis incapable de|il m'est impossible de|je n'ai pas pu} {répondre à|vous aider sur|trouver|fournir|déterminer|confirmer|vous dire} <FR_X> {|avec <FR_SRC>}"
  - "<FR_SRC> {ne mentionne|ne mentionnent|ne précise|ne précisent|ne contient|ne contiennent|ne fournit|ne fournissent|n'indique|n'indiquent|ne permet|ne permettent|ne parle|ne parlent|n'aborde|ne dit|ne donne} {pas|rien sur|aucune information sur|pas d'informations sur|pas de répondre à} <FR_X>"
  - "{<FR_X> {n'est pas mentionné|ne figure pas|n'apparaît pas|n'est pas précisé|n'est pas disponible|n'est pas indiquée} dans <FR_SRC>|{rien dans|aucun de} <FR_SRC> {ne mentionne|n'indique|ne parle de} <FR_X>}"
  - "{|lo siento,|lamentablemente,} {no lo sé|no sé|no sé <ES_X>|desconozco <ES_X>|no estoy seguro|no tengo idea|ni idea}"
  - "{|lo siento,|lamentablemente,} {no tengo|no dispongo de|no cuento con|no encuentro|no encontré|no he encontrado|no hay|no se encontró|no se proporciona} {|suficiente} {información|datos|detalles|esa información} {|sobre <ES_X>|al respecto|en <ES_SRC>|para responder}"
  - "{|lo siento,|lamentablemente,} {no puedo|no pude|no he podido|no me es posible|soy incapaz de} {responder a|contestar|decir|decirte|encontrar|proporcionar|determinar|ayudar con|ayudarte con} <ES_X> {|con <ES_SRC>}"
  - "<ES_SRC> no {menciona|mencionan|contiene|contienen|incluye|proporciona|proporcionan|especifica|especifican|indica|dice|dicen|ofrece|habla de} {<ES_X>|información sobre <ES_X>|nada sobre <ES_X>}"
  - "{{<ES_X> no {se menciona|aparece|figura|está|se especifica|se encuentra}|no se {menciona|especifica|indica} <ES_X>} en <ES_SRC>|{ninguno de|nada en} <ES_SRC> {menciona|indica|trata} <ES_X>}"
  - "{|desculpe,|infelizmente,} {não sei|não tenho {informações|essa informação|dados} {|sobre ~}|não encontrei {informações|nada} {|sobre ~|nos documentos}|não {posso|consigo|consegui} {responder|ajudar|encontrar|dizer} {|~|a essa pergunta}|não há informações {sobre ~|no contexto|suficientes}|{o contexto|os documentos|o texto} {|fornecido|fornecidos} não {menciona|mencionam|contém|contêm|fornece|informa|especifica} {~|informações sobre ~}}"
  - "{|purtroppo|mi dispiace,} {non lo so|non so|non ho {|abbastanza|trovato} informazioni {|su ~|in merito}|non {posso|sono in grado di|riesco a} {rispondere|aiutarti|trovare ~}|{il contesto|i documenti|il testo} {|fornito|forniti} non {contiene|contengono|menziona|menzionano|fornisce|specifica|dice} {~|informazioni su ~|nulla}|non ci sono informazioni {su ~|nei documenti|nel contesto}}"
  - "{|helaas} {ik weet het niet|dat weet ik niet|ik heb {|daar|hierover} geen informatie {|over ~}|ik kan {deze vraag|dat|het} niet {beantwoorden|vinden|zeggen}|ik kan {geen informatie|niets} vinden {|over ~}|de {context|documenten|tekst|bronnen} {bevat|bevatten|geeft|vermeldt} {geen informatie|niets} {|over ~}|~ {staat|wordt} niet in de {context|documenten|tekst} {|vermeld}}"
  - "{|抱歉，|对不起，|很遗憾，|根据<ZH_SRC>，}{我不知道|我不清楚|我不确定|我也不知道|不知道|我不確定|我不太清楚|我不了解}{|~|~~~|答案}"
  - "{|抱歉，|根据<ZH_SRC>，}{|我|我目前|暂时}{无法|無法|不能|没法|未能}{|直接|准确|为您}{回答|解答|作答|提供答案|找到答案|从<ZH_SRC>中确定|从<ZH_SRC>中得知}{|这个问题|您的问题|该问题|~~}"
  - "{|抱歉，}我{无法|無法|不能}{确定|提供|找到|得知|判断|告诉您|帮您}{~~|~~~的信息|这个}"
  - "{|抱歉，|根据<ZH_SRC>，|我|<ZH_SRC>中}{没有|沒有|未|没有找到|未找到|找不到|缺少|没有足够的|暂无|未检索到}{相关|相關|关于~~的|有关~~~的|您要的}{信息|資訊|资料|内容|答案|记录}{|！}"
  - "<ZH_SRC>{|中|里}{没有|沒有|未|并未|并没有}{|明确}{提到|提及|说明|涉及|给出|包含|记载|找到}{~~|~~~~|这一点|~~的信息}"
  - "{|申し訳ありませんが、|すみません、|正確には}{わかりません|分かりません|わかりかねます|存じません|存じ上げません}"
  - "{|申し訳ありませんが、}{|その質問には|~~については|<JA_SRC>からは}{お答えできません|回答できません|お答えすることができません|判断できません|お答えしかねます|答えられません|特定できません}"
  - "{|申し訳ありませんが、}{<JA_SRC>には|<JA_SRC>に|}{~~に関する|その|~~の|該当する}{情報|記載|記述|言及}{は|が}{ありません|ございません|見つかりません|見つかりませんでした|見当たりません|含まれていません}"
  - "<JA_SRC>には{|~~は|~~について}{記載|言及|明記}されていません"
  - "{|क्षमा करें,|माफ़ कीजिए,} {मुझे {|यह|इसका उत्तर} नहीं पता|मैं नहीं जानता|मुझे {~ की|इसकी|इस बारे में} जानकारी नहीं है|मेरे पास {|~ के बारे में|इसकी|पर्याप्त} जानकारी नहीं है|मैं {इस प्रश्न का|इसका} {उत्तर|जवाब} नहीं दे {सकता|सकती}|मैं {इसमें|आपकी} {मदद|सहायता} नहीं कर सकता}"
  - "<HI_SRC> {में|से} {~ के बारे में|~ की|इसकी|~ का|} {|कोई} {जानकारी|उल्लेख|उत्तर|विवरण} {नहीं है|नहीं दी गई है|उपलब्ध नहीं है|नहीं मिली|नहीं किया गया है}"
  - "{|извините,|к сожалению,} {я не знаю|не знаю|я не могу {ответить|найти ~|сказать|помочь} {|на этот вопрос}|у меня нет {|такой|достаточной} информации {|о ~}|в {|предоставленных|предоставленном} {документах|контексте|тексте|источниках} {нет информации|не указано|не упоминается|ничего нет} {|о ~}|{контекст|документы} не {содержит|содержат} информации {|о ~}|мне не удалось найти {ответ|информацию}}"
  - "{|죄송하지만|죄송합니다만} {모르겠습니다|잘 모르겠습니다|알 수 없습니다|{답변을 드릴|답변할|답변드릴} 수 없습니다|{|제공된} {문서에는|정보에는|자료에는|문맥에는} {~ 대한|관련|해당} {정보가|내용이} {없습니다|포함되어 있지 않습니다}|{관련|해당} 정보를 찾을 수 없습니다}"
  - "{nie wiem|nie mam informacji {|o ~}|nie mogę odpowiedzieć {|na to pytanie}|bilmiyorum|bu konuda {bilgim yok|bilgi bulunmuyor}|jag vet inte|jag har ingen information {|om ~}|saya tidak tahu|tidak ada informasi {|tentang ~}|لا أعرف|لا توجد معلومات {|عن ~}|لا أستطيع الإجابة}"
stating:
  - "{|according to <SRC>,|according to the article,|based on <SRC>,} there {is|are} no {specific|single|one|fixed|set|exact|definitive|universal|official|strict|particular} {~|~ ~|rule|limit|age|time|way|date|number|size|requirement} {for <X>|of <X>|to ~|}"
  - "{it|they} <DONT> {~|cover|support|allow|require|accept|need|affect|use|change|pay|open|work} <X>"
  - "{not|not|no|it is not|that is not} {so|now|here|there|today|always|often|much|quite|either|all|any|for ~|in ~|on ~|by ~|with ~|to ~|the ~|a ~|more|one|longer|way|at ~|before ~|after ~|if ~|free|included|true|this ~}"
  - "{the question|your question|this question} {is|seems to be|asks|is asking|appears to be} {about <X>|asking about <X>|whether <X> is ~}"
  - "{don't forget to|do not|don't|never|it's never too ~ to|remember not to|you don't need to|you don't have to} {<DO>|<SOLVE>} <X>"
  - "{~ ~|he|she|the court|critics|the authors} {argued|said|found|concluded|noted|claims} that there {is|was} {no|insufficient|not enough} {evidence|proof|~} {of|for} <X>"
  - "{<DE_X> {stellt|liefert|gibt|enthält|bietet|hat|macht} {|jedes ~} {Daten|Informationen|Angaben|Hinweise|eine Antwort} <DE_ON> {|zusammen|und ~ darüber}|{el|la} ~ {ofrece|tiene|proporciona} {información|datos} sobre <ES_X>|le ~ {fournit|contient|donne} des informations sur <FR_X>|~~{提供|包含|有}{相关|关于~~的}{信息|资料}|~~没有足够的~~|~~无法~~~}"
  - "{based on|according to|from|given} {the information provided|the provided {information|text|context}|these calculations|this|the data|<SRC>}, {|it appears that|it seems that} {<X> {is|was|has} {|not} ~|<X> {did|does} not {~|appear to ~|have} <X>|there {were|are} no ~ ~|we can ~ <X>}"
  - "{we|you|i} can {find|calculate|determine|see} {this information|<X>|the answer} {in|from} {<SRC>|<X>}"
  - "{more|further|additional|this|the} {information|details} {about <X>|} {can be found|is available|will be provided|is provided} {in|on|at} {<X>|<SRC>}"
  - "{can|could|would} you {please|} {be more specific|clarify|specify|tell me|provide more <INFO>} {about <IT>|which ~ you {mean|are looking for}|}"
  - "{please note|note|keep in mind|it is important to note} that <THING> {<ISNT> <DONE>|<DONT> <DO> <X>|may not be ~|is ~}"
  - "{|||no,|sorry,|unfortunately,|however,|according to <SRC>,|based on <SRC>,|therefore,} <THING> <DONT> <ADV> <DO> <X>"
  - "{|||no,|sorry,|unfortunately,|according to <SRC>,|based on <SRC>,} <THING> <ISNT> <DONE> {|in <X>|for <X>|by <X>|on ~|in the {app|plan|price|country|file|database|package}}"
  - "{||no,|sorry,|unfortunately,|based on <SRC>,} {you|<THING>|<THING>} {cannot|can't|could not|may not|must not|should not|won't|is unable to|are not able to|are not allowed to} {<DO>|<SOLVE>} <X> {|without <X>|after ~|from <X>}"
  - "{|sorry,|unfortunately,} we {do not|don't|cannot|can't|no longer} {offer|accept|ship|sell|provide|support|store|charge|allow|guarantee|refund|~} <X>"
  - "<THING> {cannot|can't|could not} be {~|changed|used|deleted|returned|shared|opened|<SOLVED>} {from a ~ ~|by <X>|after <X>|from <X> alone|in <X>|once ~|with <X>}"
  - "{|no,|based on <SRC>,|according to <SRC>,} there {is|are|was|were} no {~|~ ~|fee|charge|limit|need|cure|difference|evidence of ~|information ~|~ requirement|way to ~} {|for <X>|in <X>|on ~}"
  - "there is no {mention|reference|record} of ~ in {the ~ of ~|the bible|~|his ~}"
  - "no {~|~ ~|information|data|documents|files} {is needed|are required|leaves <X>|is stored|is sent to <X>|is lost|is collected|~ <X>}"
  - "{none of|neither of|nothing in} {the ~|the plans|them|the ~ ~|our ~} {<DO>|is|are|was} <X>"
  - "{it is|it's} {not possible|impossible|not allowed|not necessary|not safe|not recommended} to {~|change|use|cancel|return|delete|book} <X> {|after <X>|without <X>}"
  - "<SRC> {says|state|states|mentions|shows|indicates|explains|notes|confirms|suggests|lists|describes|provides|contains|includes|specifies|discusses} {<X>|that <X> is ~|that <THING> <DONT> <DO> <X>|that <THING> <ISNT> <DONE>|that there is no ~|that you cannot ~|<INFO> on <X>|not to ~ <X>}"
  - "{according to|based on|from|as stated in} <SRC>, {<X> is ~|<X> ~ <X>|the answer is <X>|you can ~ <X>}"
  - "<IT> {is|are|was} <TOLD> in <SRC>"
  - "{the evidence|the study|the data|research|the results|the trial|the audit|the analysis} {does not show|did not find|found no|shows no|does not support|do not suggest} {a link between ~ and ~|<X>|evidence of ~|effect}"
  - "{the document|the contract|the policy|the agreement|the invoice} does not {include|allow|require|permit} {a ~ fee|a ~|~ ~}"
  - "i {can|will|'d be happy to|am able to|could|'ll} <SOLVE> <IT>"
  - "i {found|have|see|know|think|believe|recommend|suggest|checked|searched|looked through|reviewed|understand|hope|would say} {<X>|<SRC>|that <X> is ~|<SOME> <INFO> <ABOUT>|that <THING> <DONT> <DO> <X>}"
  - "{|as an ai,} i {have no doubt|don't doubt|do not think|don't think|don't believe|wouldn't worry|would not recommend|don't recommend|can't stress enough|can't wait} {that <X> is ~|<X>}"
  - "{|as an ai,|as an ai language model,} i {don't|do not} have {|any} {personal opinions|opinions|personal preferences|feelings|personal beliefs}"
  - "{i'm sorry|sorry|i apologize|unfortunately|i am sorry|apologies|i'm afraid|hmm|thanks for asking|i wish i could help} {||for the confusion|about that|for the ~}"
  - "{please|you can|you could|you may want to|try to|i recommend that you|you should} {ask|contact|check|consult|refer to|visit|see|provide|search} {<X>|<SRC>|support|more <INFO>|another query} {|for more <INFO>}"
  - "if {you|<THING>} {<DONT> {know|have|see|find}|cannot {find|access|see}|are not sure about|are unable to ~} <X>, {~ <X>|contact <X>|you can ~}"
  - "if {<SRC>|the file|the table} <DONT> <HOLD> <X>, {the ~ ~ <X>|~ it|an error is ~}"
  - "to {calculate|determine|answer|find} <IT>, {we|i|you} need {<X>|to ~ <X>}"
  - "<THING> {may|can|will|} {decline|declined|refuse|refused|pass|skip|fail|lack|lacks|omit} {<X>|to ~|by ~|to comment|to answer}"
  - "<THING> {is|are|was|lies} {outside|beyond|missing from|absent from|out of|not part of|part of} <X>"
  - "{the cause|the origin|the author|the reason|his fate} of <X> {is unknown|remains unclear|is not known|is disputed|is uncertain}"
  - "{he|she|~|~ ~|scientists|the police|the court} {did not know|does not know|do not know|could not find|didn't say|could not determine|had no information on} <IT>"
  - "{no|yes|none|never|nothing|not yet|not at all|no, never|zero|false|nobody|not really|there are none|no, it does not|no, you cannot|it is not|no, it isn't|not required|not allowed|~|~ ~|~ ~ ~ ~|unknown ~|not ~|no ~}"
  - "{|nein,|leider|laut <DE_SRC>} <DE_X> {enthält|hat|bietet|erlaubt|braucht|umfasst|macht|gibt} {keine|keinen|kein} {~|~ ~|~ für <DE_X>}"
  - "{|nein,|<DE_IN> steht, dass} <DE_X> {ist|sind|wird|kann|war|darf|wurde} {|leider|in ~|am ~} nicht {~|enthalten|möglich|verfügbar|erlaubt|~ werden|geöffnet|bekannt für ~}"
  - "{Sie können|man kann|du kannst|wir können|es gibt|Sie müssen|Sie benötigen} {<DE_X> nicht ~|keine ~|keine ~ ~|nichts ~}"
  - "{<DE_SRC> {nennt|erwähnt|enthält|beschreibt|sagt} <DE_X>|<DE_IN> {steht|wird erwähnt}, dass <DE_X> ~ ist|ich {habe|kann|empfehle|weiß} <DE_X> {|gefunden|~}|es tut mir leid|bitte wenden Sie sich an <DE_X>|<DE_X> ist <DE_X>|weitere Informationen finden Sie <DE_IN>|ich habe keinen Zweifel}"
  - "{|non,|selon <FR_SRC>,} {le|la|les} ~ {ne contient|ne comprend|n'est|ne sont|ne permet|n'a|ne peut|n'inclut|ne donne|ne ~} {pas|pas de|plus|jamais|aucun} {~|~ ~|disponible|~ dans le ~}"
  - "{vous ne pouvez pas ~ <FR_X>|il n'y a pas de ~|il n'est pas possible de ~ ~|aucun ~ n'est ~|nous ne ~ pas ~|<FR_SRC> {mentionne|indique|précise|contient} {<FR_X>|que le ~ n'est pas ~}|je {peux|vous conseille de|ai trouvé|pense que} ~ ~|je suis désolé|veuillez contacter ~|le ~ est ~ de ~|non}"
  - "{|no,|según <ES_SRC>,} {el|la|los} ~ no {incluye|contiene|es|está|tiene|puede|permite|ofrece|se ~|abre|~} {~|~ ~|disponible|en el ~|los ~}"
  - "{no {puedes|puede|se puede|es posible|es necesario} ~ {el ~|~ ~}|no hay {~|~ de ~}|no tengo {dudas|duda}{|: ~ a las ~}|<ES_SRC> {menciona|indica|dice|contiene} {<ES_X>|que el ~ no ~}|{puedo|encontré|recomiendo|creo que} ~ ~|lo siento|por favor consulte ~|el ~ es ~ de ~}"
  - "{{o|a} ~ não {é|tem|contém|pode|está|~} ~ ~|não {há|é possível|precisa} ~ ~|{il|la} ~ non {è|ha|contiene|può|include|~} ~ ~|non {è possibile|ci sono|puoi|serve} ~ ~|{de|het} ~ {is|heeft|bevat|kan|wordt} {niet|geen} ~|{u kunt|je kunt|er is|er zijn} {niet|geen} ~ ~|{o contexto|il contesto|de context|os documentos|i documenti} {menciona|dice|vermeldt|indica} ~ ~|mi dispiace|desculpe}"
  - "{|不，|根据<ZH_SRC>，|抱歉，}{~~|~~~|~~~~|您|用户|该产品}{不|没有|不能|无法|不包含|不提供|不支持|不需要|不可以|不是|未}{~~|~~~~|开放|使用~~|退款}"
  - "{<ZH_SRC>{中|}{提到|说明|显示|指出|包含}{~~~~|~~不~~|~~没有~~}|根据<ZH_SRC>，~~~是~~~|我{建议|认为|可以|找到了}~~~|抱歉|对不起|请{联系|咨询}~~|~~的~~是~~|个人信息不会~~|~~~~~~}"
  - "{{~~|~~~|月曜日|お客様}{は|では|には}{~~できません|~~していません|ありません|含まれていません|~~されません|必要ありません|ご利用いただけません}|<JA_SRC>{には|によると、}~~{と記載されています|です|は~~できません}|申し訳ありません|申し訳ありませんが|~~にお問い合わせください|~~は~~です|~~に~~ます}"
  - "{{|नहीं,|<HI_SRC> के अनुसार} ~ {|में ~|के लिए ~|का ~} {नहीं है|नहीं होता है|उपलब्ध नहीं है|नहीं था|नहीं किया जा सकता|की आवश्यकता नहीं है|नहीं कर सकते}|<HI_SRC> {में ~ का उल्लेख है|के अनुसार ~ ~ है}|~ ~ {है|था|हैं}|~ का ~ ~ में है|क्षमा करें}"
  - "{{|нет,} ~ не {~|содержит|может|включает|является} ~ ~|в ~ нет ~|вы не можете ~ ~|в {документах|контексте} {указано|сказано}, что ~ ~|к сожалению|~ ~ {없습니다|않습니다|수 없습니다|있습니다|입니다|포함되어 있지 않습니다}|{문서에|자료에} 따르면 ~ ~|죄송하지만|~ nie {jest|ma|~} ~|~ {är|har} inte ~|~ tidak ~ ~|~ ~ yok|لا ~ ~}"
